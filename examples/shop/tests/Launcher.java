import static java.nio.file.StandardOpenOption.APPEND;

import java.io.OutputStream;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.TreeSet;
import javax.xml.stream.XMLOutputFactory;
import javax.xml.stream.XMLStreamWriter;

/** Runs each test in a small JVM of its own, tells guardrun of it, and writes JUnit XML at the end. */
public final class Launcher {
    public static void main(String[] arguments) throws Exception {
        TreeSet<String> tests = new TreeSet<>(Arrays.asList(arguments).subList(1, arguments.length));
        if (tests.isEmpty()) {
            for (Method method : CartTest.class.getDeclaredMethods()) {
                boolean isTest = Modifier.isPublic(method.getModifiers()) && method.getParameterCount() == 0;
                if (isTest && !method.isAnnotationPresent(Deprecated.class)) tests.add(method.getName());
            }
        }
        for (String test : tests) tell("planned", test, "");
        String select = System.getenv("GUARDRUN_SELECT");
        if (select != null) {
            // Enough of JSON for names that are plain words: {"only": [...] or null, "skip": [...]}
            String[] lists = new String(Files.readAllBytes(Paths.get(select))).split("\"skip\"");
            if (lists[0].contains("[")) tests.removeIf(test -> !lists[0].contains('"' + test + '"'));
            tests.removeIf(test -> lists[1].contains('"' + test + '"'));
        }
        Map<String, String> failures = new LinkedHashMap<>();
        for (String test : tests) {
            tell("started", test, "");
            Thread.sleep(1000 * Long.parseLong(System.getenv().getOrDefault("SLOW", "0")));
            String failure = fork(test);
            tell("ended", test, ", \"status\": \"" + (failure == null ? "passed" : "failed") + "\", \"message\": \""
                    + (failure == null ? "" : failure.replaceAll("[\"\\\\\\s]", " ")) + '"');
            System.out.println((failure == null ? "PASS " : "FAIL ") + test);
            if (failure != null) failures.put(test, failure);
        }
        write(Paths.get(arguments[0]), tests, failures);
        System.exit(failures.isEmpty() ? 0 : 1);
    }

    private static void tell(String event, String test, String more) throws Exception {
        String file = System.getenv("GUARDRUN_EVENTS");
        String line = "{\"event\": \"%s\", \"test\": \"%s\", \"name\": \"CartTest.%2$s\"%s}\n";
        if (file != null) Files.write(Paths.get(file), String.format(line, event, test, more).getBytes(), APPEND);
    }

    /** Returns why the test failed, or null. */
    private static String fork(String test) throws Exception {
        String java = Paths.get(System.getProperty("java.home"), "bin", "java").toString();
        String classes = System.getProperty("java.class.path");
        Path reason = Paths.get(System.getProperty("shop.fixtures"), test);
        ProcessBuilder jvm = new ProcessBuilder(java, "-Xmx128m", "-cp", classes, "CartTest", test, reason.toString());
        int status = jvm.inheritIO().start().waitFor();
        if (status == 0) return null;
        return Files.exists(reason) ? new String(Files.readAllBytes(reason)) : "its JVM exited with " + status;
    }

    private static void write(Path log, Iterable<String> tests, Map<String, String> failures) throws Exception {
        try (OutputStream file = Files.newOutputStream(log)) {
            XMLStreamWriter xml = XMLOutputFactory.newInstance().createXMLStreamWriter(file, "UTF-8");
            xml.writeStartElement("testsuite");
            xml.writeAttribute("name", "shop");
            for (String test : tests) {
                xml.writeStartElement("testcase");
                xml.writeAttribute("classname", "CartTest");
                xml.writeAttribute("name", test);
                if (failures.containsKey(test)) {
                    xml.writeEmptyElement("failure");
                    xml.writeAttribute("message", failures.get(test));
                }
                xml.writeEndElement();
            }
            xml.writeEndDocument();
            xml.close();
        }
    }
}
