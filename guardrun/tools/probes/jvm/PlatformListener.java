package guardrun;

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
public final class PlatformListener implements TestExecutionListener {
    private final Map<String, Told> running = new ConcurrentHashMap<>();
    private final Set<String> ended = ConcurrentHashMap.newKeySet();
    private TestPlan plan; // null while it is not heard
    private String scope;

    @Override
    public void testPlanExecutionStarted(TestPlan started) {
        if (!Events.areWanted()) return;
        Events.mark(true);
        plan = started;
        scope = Events.scope();
        ended.clear();
        Events.announce("JUnit", PlatformFilter.isLoaded, true);
        for (TestIdentifier root : plan.getRoots()) {
            for (TestIdentifier test : plan.getDescendants(root)) {
                if (test.isTest() && !told(test).isRetried()) told(test).tell("planned");
            }
        }
    }

    @Override
    public void testPlanExecutionFinished(TestPlan finished) {
        if (plan != finished) return;
        plan = null;
        Events.mark(false);
        Events.announce("JUnit", PlatformFilter.isLoaded, false);
    }

    @Override
    public void executionStarted(TestIdentifier test) {
        if (plan != null && test.isTest()) running.put(test.getUniqueId(), told(test).start());
    }

    @Override
    public void executionSkipped(TestIdentifier test, String reason) {
        if (plan == null) return;
        if (test.isTest() || plan.getChildren(test).isEmpty()) end(told(test).skip());
        skipTheRestOf(test);
    }

    @Override
    public void executionFinished(TestIdentifier test, TestExecutionResult result) {
        if (plan == null) return;
        String outcome = result.getStatus().name();
        Told told = running.containsKey(test.getUniqueId()) ? running.remove(test.getUniqueId()) : told(test);
        if (outcome.equals("FAILED")) end(told.fail(result.getThrowable().orElse(null)));
        else if (test.isTest()) end(outcome.equals("ABORTED") ? told.skip() : told);
        if (outcome.equals("ABORTED")) skipTheRestOf(test);
        // A JUnit 4 runner may plan more than it runs, and a class that has failed stands for its tests.
        else if (!test.isTest()) forgetTheRestOf(test);
    }

    private void skipTheRestOf(TestIdentifier container) {
        for (TestIdentifier test : plan.getDescendants(container)) {
            if (test.isTest() && !ended.contains(scope + test.getUniqueId())) end(told(test).skip());
        }
    }

    private void forgetTheRestOf(TestIdentifier container) {
        for (TestIdentifier test : plan.getDescendants(container)) {
            if (test.isTest() && ended.add(scope + test.getUniqueId()) && !told(test).isRetried()) told(test).tell("left");
        }
    }

    private void end(Told test) {
        ended.add(test.id);
        test.end();
    }

    /** With its name as the tool's own report has it. Its unit is what lies right below its engine. */
    private Told told(TestIdentifier test) {
        String id = scope + test.getUniqueId(), group = classOf(test);
        String title = Events.isUnderGradle() ? test.getDisplayName() : test.getLegacyReportingName().replace("()", "");
        boolean isClass = test.getSource().orElse(null) instanceof ClassSource && !test.isTest();
        int end = id.indexOf("]/[", id.indexOf("]/[") + 1);
        return new Told(id, isClass ? group : group + "." + title, group, end < 0 ? id : id.substring(0, end + 1));
    }

    private String classOf(TestIdentifier test) {
        TestSource source = test.getSource().orElse(null);
        if (source instanceof ClassSource) return ((ClassSource) source).getClassName();
        if (source instanceof MethodSource) return ((MethodSource) source).getClassName();
        return plan.getParent(test).map(this::classOf).orElse(test.getDisplayName());
    }
}
