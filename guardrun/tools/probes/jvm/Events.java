package guardrun;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;

/** This JVM's side of GUARDRUN_EVENTS. */
public final class Events {
    private static final String FILE = System.getenv("GUARDRUN_EVENTS");
    private static final FileOutputStream STREAM = open();
    private static File mark;
    private static int plans;
    static volatile boolean isLastModule = Boolean.getBoolean("guardrun.last");

    private Events() {}

    private static FileOutputStream open() {
        try {
            for (String pid = stat("self", 3); FILE != null && Long.parseLong(pid) > 1; pid = stat(pid, 3)) {
                if (new File(FILE + "." + pid).exists()) return null;
            }
            return FILE == null ? null : new FileOutputStream(FILE, true);
        } catch (IOException | RuntimeException unheard) {
            return null;
        }
    }

    private static String stat(String pid, int field) throws IOException {
        String line = new String(Files.readAllBytes(Paths.get("/proc", pid, "stat")), StandardCharsets.ISO_8859_1);
        return line.replaceFirst("(?s)\\(.*\\)", "name").split(" ")[field];
    }

    /** A suite that a test starts, in this JVM or in a child, is that test's own affair. */
    public static synchronized boolean areWanted() {
        return STREAM != null && plans == 0;
    }

    /** Java cannot take a variable away from its children, so they look for this mark. */
    public static synchronized void mark(boolean isRunning) {
        plans += isRunning ? 1 : -1;
        try {
            if (mark == null) mark = new File(FILE + "." + stat("self", 0));
            if (plans > 0) mark.createNewFile();
            else mark.delete();
        } catch (IOException | RuntimeException unmarked) {
            // Only a suite inside this one is the worse for it.
        }
    }

    /** Tells guardrun of an event, given as names and values in turn. */
    static void tell(Object... fields) {
        StringBuilder line = new StringBuilder();
        for (int at = 0; at < fields.length; at++) {
            line.append(at == 0 ? '{' : at % 2 == 0 ? ',' : ':');
            if (fields[at] instanceof String) quote((String) fields[at], line);
            else line.append(fields[at]);
        }
        try {
            STREAM.write(line.append("}\n").toString().getBytes(StandardCharsets.US_ASCII));
        } catch (IOException | RuntimeException lost) {
            new File(FILE).setExecutable(true); // this tells guardrun so, and takes no room on the disk
        }
    }

    private static void quote(String text, StringBuilder line) {
        line.append('"');
        for (char letter : text.toCharArray()) {
            if (letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\') line.append(letter);
            else line.append("\\u").append(Integer.toHexString(0x10000 | letter), 1, 5);
        }
        line.append('"');
    }

    /** `isBusy` says that it may still come to tests that it has not told of. */
    public static void announce(String runner, boolean selects, boolean isBusy) {
        tell("event", "runner", "test", runner, "selects", selects, "more", isBusy || !isLastModule, "stops", !isLastModule);
    }

    public static boolean isUnderGradle() {
        return System.getProperty("guardrun.task") != null;
    }

    /** Two modules, or two tasks, can have the same test. */
    public static String scope() {
        String module = System.getProperty("basedir", System.getProperty("user.dir"));
        String checkout = String.valueOf(System.getenv("GUARDRUN_CHECKOUT"));
        String path = module.startsWith(checkout + "/") ? module.substring(checkout.length() + 1) : "";
        return System.getProperty("guardrun.task", path);
    }
}
