package guardrun;

import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.TestSource;
import org.junit.platform.engine.support.descriptor.ClassSource;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.TestPlan;

/** Hears the tests of the JUnit Platform. */
public final class Listener implements TestExecutionListener {
    private static final int LONGEST_MESSAGE = 1000;
    private static final int LONGEST_TRACE = 16_000;
    // Surefire tries the failed tests again with a new plan, in the same JVM.
    private static final Map<String, Integer> FAILED_ATTEMPTS = new ConcurrentHashMap<>();

    private final Map<String, Long> startedAt = new ConcurrentHashMap<>();
    private final Set<String> ended = ConcurrentHashMap.newKeySet();
    private TestPlan plan; // null while it is not heard
    private String scope;
    private boolean isUnderGradle;

    @Override
    public void testPlanExecutionStarted(TestPlan started) {
        if (!Events.areWanted()) return;
        Events.mark(true);
        plan = started;
        scope = Events.scope();
        isUnderGradle = System.getProperty("guardrun.task") != null;
        ended.clear();
        Events.tell("event", "runner", "test", "JUnit", "selects", Selector.isLoaded);
        for (TestIdentifier root : plan.getRoots()) {
            for (TestIdentifier test : plan.getDescendants(root)) {
                if (test.isTest() && !FAILED_ATTEMPTS.containsKey(id(test))) tell("planned", test);
            }
        }
    }

    @Override
    public void testPlanExecutionFinished(TestPlan finished) {
        if (plan != finished) return;
        plan = null;
        Events.mark(false);
    }

    @Override
    public void executionStarted(TestIdentifier test) {
        if (plan == null || !test.isTest()) return;
        startedAt.put(id(test), System.nanoTime());
        tell("started", test, "attempt", FAILED_ATTEMPTS.getOrDefault(id(test), 0) + 1);
    }

    @Override
    public void executionSkipped(TestIdentifier test, String reason) {
        if (plan == null) return;
        if (test.isTest() || plan.getChildren(test).isEmpty()) end(test, "status", "skipped");
        skipTheRestOf(test);
    }

    @Override
    public void executionFinished(TestIdentifier test, TestExecutionResult result) {
        if (plan == null) return;
        String outcome = result.getStatus().name();
        double seconds = (System.nanoTime() - startedAt.getOrDefault(id(test), System.nanoTime())) / 1e9;
        if (outcome.equals("FAILED")) {
            Throwable thrown = result.getThrowable().orElse(new AssertionError());
            StringWriter trace = new StringWriter();
            thrown.printStackTrace(new PrintWriter(trace));
            String message = thrown.getMessage() == null || isUnderGradle ? thrown.toString() : thrown.getMessage();
            end(test, "status", isUnderGradle || thrown instanceof AssertionError ? "failed" : "errored",
                    "message", cut(message, LONGEST_MESSAGE), "trace", cut(trace.toString(), LONGEST_TRACE),
                    "seconds", seconds);
            FAILED_ATTEMPTS.merge(id(test), 1, Integer::sum);
        } else if (test.isTest()) {
            end(test, "status", outcome.equals("ABORTED") ? "skipped" : "passed", "seconds", seconds);
        }
        if (outcome.equals("ABORTED")) skipTheRestOf(test);
        // A JUnit 4 runner may plan more than it runs, and a class that has failed stands for its tests.
        else if (!test.isTest()) forgetTheRestOf(test);
    }

    private void skipTheRestOf(TestIdentifier container) {
        for (TestIdentifier test : plan.getDescendants(container)) {
            if (test.isTest() && !ended.contains(id(test))) end(test, "status", "skipped");
        }
    }

    private void forgetTheRestOf(TestIdentifier container) {
        for (TestIdentifier test : plan.getDescendants(container)) {
            if (test.isTest() && ended.add(id(test)) && !FAILED_ATTEMPTS.containsKey(id(test))) tell("left", test);
        }
    }

    private void end(TestIdentifier test, Object... more) {
        ended.add(id(test));
        tell("ended", test, more);
    }

    private void tell(String event, TestIdentifier test, Object... more) {
        String group = classOf(test);
        Object[] first = {"event", event, "test", id(test), "name", nameOf(test, group), "group", group};
        Object[] fields = java.util.Arrays.copyOf(first, first.length + more.length);
        System.arraycopy(more, 0, fields, first.length, more.length);
        Events.tell(fields);
    }

    private String id(TestIdentifier test) {
        return scope + test.getUniqueId();
    }

    /** As the tool's own report has it. */
    private String nameOf(TestIdentifier test, String group) {
        String title = isUnderGradle ? test.getDisplayName() : test.getLegacyReportingName().replace("()", "");
        return test.getSource().orElse(null) instanceof ClassSource && !test.isTest() ? group : group + "." + title;
    }

    private String classOf(TestIdentifier test) {
        TestSource source = test.getSource().orElse(null);
        if (source instanceof ClassSource) return ((ClassSource) source).getClassName();
        if (source instanceof MethodSource) return ((MethodSource) source).getClassName();
        return plan.getParent(test).map(this::classOf).orElse(test.getDisplayName());
    }

    /** Without its middle, since the root cause of a trace is at its end. */
    private static String cut(String text, int most) {
        if (text.length() <= most) return text;
        return text.substring(0, most / 2) + "\n[...]\n" + text.substring(text.length() - most / 2);
    }
}
