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

/** Runs each test in a small JVM of its own, and writes JUnit XML only at the end. */
public final class Launcher {
    public static void main(String[] arguments) throws Exception {
        TreeSet<String> tests = new TreeSet<>(Arrays.asList(arguments).subList(1, arguments.length));
        if (tests.isEmpty()) {
            for (Method method : CartTest.class.getDeclaredMethods()) {
                boolean isTest = Modifier.isPublic(method.getModifiers()) && method.getParameterCount() == 0;
                if (isTest && !method.isAnnotationPresent(Deprecated.class)) tests.add(method.getName());
            }
        }
        Map<String, String> failures = new LinkedHashMap<>();
        for (String test : tests) {
            String failure = fork(test);
            System.out.println((failure == null ? "PASS " : "FAIL ") + test);
            if (failure != null) failures.put(test, failure);
        }
        write(Paths.get(arguments[0]), tests, failures);
        System.exit(failures.isEmpty() ? 0 : 1);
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
