package guardrun;

import static guardrun.Agent.call;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Hears and selects the tests of JUnit 4, which has no way to load a listener or a filter by itself. */
public final class JUnit4 {
    private static final Map<Object, Told> RUNNING = new HashMap<>(); // by their descriptions
    private static Object ownNotifier; // while a test runs, any other is that of a suite inside it
    private static String announcedIn;

    private JUnit4() {}

    public static Object fireTestStarted(Object notifier, Object description) {
        return hear(notifier, "started", description);
    }

    public static Object fireTestFailure(Object notifier, Object failure) {
        return hear(notifier, "failed", failure);
    }

    public static Object fireTestAssumptionFailed(Object notifier, Object failure) {
        return hear(notifier, "assumed", failure);
    }

    public static Object fireTestIgnored(Object notifier, Object description) {
        return hear(notifier, "ignored", description);
    }

    public static Object fireTestFinished(Object notifier, Object description) {
        return hear(notifier, "finished", description);
    }

    public static Object fireTestRunFinished(Object notifier, Object result) {
        if (Events.areWanted() && announcedIn != null) Events.announce("JUnit", true, false);
        return result;
    }

    private static synchronized Object hear(Object notifier, String step, Object subject) {
        if (RUNNING.isEmpty() ? !Events.areWanted() : notifier != ownNotifier) return subject;
        try {
            if (!Events.scope().equals(announcedIn)) Events.announce("JUnit", true, true);
            announcedIn = Events.scope();
            ownNotifier = notifier;
            boolean isFailure = step.equals("failed") || step.equals("assumed");
            take(step, isFailure ? call(subject, "getDescription") : subject, isFailure ? subject : null);
        } catch (ReflectiveOperationException | RuntimeException unheard) {
            // The test goes on.
        }
        return subject;
    }

    private static void take(String step, Object description, Object failure) throws ReflectiveOperationException {
        Told running = RUNNING.get(description), test = running == null ? told(description) : running;
        if (step.equals("started") && running == null) {
            RUNNING.put(description, test.start());
            Events.mark(true);
        } else if (step.equals("failed")) {
            test.fail((Throwable) call(failure, "getException"));
        } else if (step.equals("assumed") || step.equals("ignored")) {
            test.skip();
        }
        // A whole class fails or is ignored without a start.
        if (running == null ? !step.equals("started") && !step.equals("finished") : step.equals("finished")) test.end();
        if (step.equals("finished") && RUNNING.remove(description) != null) Events.mark(false);
    }

    private static Told told(Object description) throws ReflectiveOperationException {
        String group = (String) call(description, "getClassName"), method = (String) call(description, "getMethodName");
        if (method == null || method.equals("initializationError")) return new Told(group, null, null);
        int bracket = method.indexOf('[');
        return new Told(group, bracket > 0 ? method.substring(0, bracket) : method, bracket > 0 ? method.substring(bracket) : null);
    }

    public static Object getFilteredChildren(Object runner, Object children) {
        if (!Selection.leavesAnyOut() || isForAnotherFramework()) return children;
        try {
            List<Object> kept = new ArrayList<>();
            for (Object child : (Collection<?>) children) if (isWanted(call(runner, "describeChild", child))) kept.add(child);
            return kept;
        } catch (ReflectiveOperationException | RuntimeException unselected) {
            return children;
        }
    }

    private static boolean isWanted(Object description) throws ReflectiveOperationException {
        Collection<?> children = (Collection<?>) call(description, "getChildren");
        for (Object child : children) if (isWanted(child)) return true;
        if (!children.isEmpty()) return false;
        Told test = told(description);
        return Selection.isSameSource ? Selection.wants(test.id) : Selection.wantsAnyOf(test.methodId);
    }

    /** The JUnit Platform and TestNG also run such tests, under ids of their own. */
    private static boolean isForAnotherFramework() {
        for (StackTraceElement frame : new Throwable().getStackTrace()) {
            if (frame.getClassName().matches("org\\.(junit\\.vintage|testng)\\..*")) return true;
        }
        return false;
    }
}
