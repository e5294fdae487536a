package guardrun;

import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** One attempt at a test, as guardrun is told of it. */
public final class Told {
    private static final int LONGEST_MESSAGE = 1000;
    private static final int LONGEST_TRACE = 16_000;
    // Surefire and TestNG try a failed test again in the same JVM.
    private static final Map<String, Integer> FAILED_ATTEMPTS = new ConcurrentHashMap<>();

    public final String id, methodId;
    private final String name, group, unit;
    private long startedAt = System.nanoTime();
    private String status = "passed";
    private Throwable thrown;

    /** For a framework that has no ids. Without a method, this is the whole class. */
    public Told(String group, String method, String parameters) {
        this.group = group;
        unit = Events.scope() + "[class:" + group.replaceFirst("\\$.*", "") + "]";
        methodId = method == null ? unit : unit + "/[test:" + group + "#" + method + "]";
        id = parameters == null ? methodId : methodId + "/[case:" + parameters + "]";
        name = method == null ? group : group + "." + method + (parameters == null || parameters.startsWith("#") ? "" : parameters);
    }

    public Told(String id, String name, String group, String unit) {
        this.id = methodId = id;
        this.name = name;
        this.group = group;
        this.unit = unit;
    }

    public boolean isRetried() {
        return FAILED_ATTEMPTS.containsKey(id);
    }

    public Told start() {
        startedAt = System.nanoTime();
        tell("started", "attempt", FAILED_ATTEMPTS.getOrDefault(id, 0) + 1);
        return this;
    }

    public Told skip() {
        if (thrown == null) status = "skipped";
        return this;
    }

    public Told fail(Throwable cause) {
        if (thrown == null) thrown = cause == null ? new AssertionError() : cause;
        status = Events.isUnderGradle() || thrown instanceof AssertionError ? "failed" : "errored";
        return this;
    }

    public void end() {
        double seconds = (System.nanoTime() - startedAt) / 1e9;
        if (thrown == null) {
            tell("ended", "status", status, "seconds", seconds);
            return;
        }
        StringWriter trace = new StringWriter();
        thrown.printStackTrace(new PrintWriter(trace));
        // As the tool's own report has it.
        String message = thrown.getMessage() == null || Events.isUnderGradle() ? thrown.toString() : thrown.getMessage();
        tell("ended", "status", status, "seconds", seconds,
                "message", cut(message, LONGEST_MESSAGE), "trace", cut(trace.toString(), LONGEST_TRACE));
        FAILED_ATTEMPTS.merge(id, 1, Integer::sum);
    }

    public void tell(String event, Object... more) {
        Object[] first = {"event", event, "test", id, "name", name, "group", group, "fixture", unit};
        Object[] fields = java.util.Arrays.copyOf(first, first.length + more.length);
        System.arraycopy(more, 0, fields, first.length, more.length);
        Events.tell(fields);
    }

    /** Without its middle, since the root cause of a trace is at its end. */
    private static String cut(String text, int most) {
        if (text.length() <= most) return text;
        return text.substring(0, most / 2) + "\n[...]\n" + text.substring(text.length() - most / 2);
    }
}
