package guardrun;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.testng.IConfigurationListener;
import org.testng.IMethodInstance;
import org.testng.IMethodInterceptor;
import org.testng.ITestContext;
import org.testng.ITestListener;
import org.testng.ITestNGMethod;
import org.testng.ITestResult;
import org.testng.SkipException;
import org.testng.TestRunner;

/** Hears the tests of TestNG, and selects them by their methods. */
public final class TestNgListener implements ITestListener, IConfigurationListener {
    private final Map<String, Integer> invocations = new HashMap<>();
    private final Map<String, Told> due = new LinkedHashMap<>(), retried = new HashMap<>();
    private final Map<ITestResult, Told> running = new IdentityHashMap<>();
    private final List<ITestContext> heard = new ArrayList<>();

    @Override
    public synchronized void onStart(ITestContext context) {
        if (heard.contains(context) || (heard.isEmpty() && !Events.areWanted())) return;
        List<ITestNGMethod> all = Arrays.asList(context.getAllTestMethods());
        List<ITestNGMethod> wanted = heard.isEmpty() && !Selection.leavesAnyOut() ? all : wantedOf(all);
        // Only then, since any interceptor may change the order of the tests.
        if (wanted.size() < all.size()) ((TestRunner) context).addMethodInterceptor(new Keeping(wanted));
        heard.add(context);
        Events.mark(true);
        Events.announce("TestNG", true, true);
        for (ITestNGMethod method : wanted) {
            Told test = told(method, null);
            if (!invocations.containsKey(test.id) && due.put(test.id, test) == null) test.tell("planned");
        }
    }

    /** With what those depend on, without which TestNG refuses to start. */
    private static List<ITestNGMethod> wantedOf(List<ITestNGMethod> all) {
        List<ITestNGMethod> wanted = new ArrayList<>();
        for (ITestNGMethod method : all) {
            String id = told(method, null).id;
            if (Selection.wantsAnyOf(id) && !Selection.skipsACaseOf(id)) wanted.add(method);
        }
        for (int at = 0; at < wanted.size(); at++) {
            for (ITestNGMethod other : all) if (needs(wanted.get(at), other) && !wanted.contains(other)) wanted.add(other);
        }
        return wanted;
    }

    private static boolean needs(ITestNGMethod method, ITestNGMethod other) {
        for (String name : method.getMethodsDependedUpon()) {
            if (other.getMethodName().matches(name.substring(name.lastIndexOf('.') + 1))) return true;
        }
        for (String pattern : method.getGroupsDependedUpon()) {
            for (String group : other.getGroups()) if (group.matches(pattern)) return true;
        }
        return false;
    }

    @Override
    public synchronized void onFinish(ITestContext context) {
        if (!heard.remove(context)) return;
        Events.mark(false);
        if (!heard.isEmpty()) return;
        for (Told test : due.values()) test.tell("left"); // such as one whose data provider has no rows
        due.clear();
    }

    @Override
    public synchronized void onTestStart(ITestResult result) {
        if (!heard.isEmpty() && !running.containsKey(result)) running.put(result, next(result).start());
    }

    @Override
    public void onTestSuccess(ITestResult result) {
        end(result, "passed");
    }

    @Override
    public void onTestFailedButWithinSuccessPercentage(ITestResult result) {
        end(result, "passed");
    }

    @Override
    public void onTestFailure(ITestResult result) {
        end(result, "failed");
    }

    @Override
    public void onTestSkipped(ITestResult result) {
        end(result, wasRetried(result) ? "retried" : "skipped");
    }

    @Override
    public synchronized void onConfigurationFailure(ITestResult result) {
        if (!heard.isEmpty()) new Told(result.getTestClass().getName(), null, null).fail(result.getThrowable()).end();
    }

    @Override
    public void onConfigurationSuccess(ITestResult result) {}

    @Override
    public void onConfigurationSkip(ITestResult result) {}

    private synchronized void end(ITestResult result, String outcome) {
        if (heard.isEmpty()) return;
        Told test = running.containsKey(result) ? running.remove(result) : next(result);
        if (outcome.equals("skipped")) test.skip();
        else if (!outcome.equals("passed")) test.fail(result.getThrowable());
        test.end();
        if (outcome.equals("retried")) retried.put(test.methodId, test);
    }

    /** A method's later invocations are known only by their number. */
    private Told next(ITestResult result) {
        String id = told(result.getMethod(), null).id;
        due.remove(id);
        int number = retried.remove(id) == null ? invocations.merge(id, 1, Integer::sum) : invocations.get(id);
        return told(result.getMethod(), number > 1 ? "#" + number : null);
    }

    /** TestNG calls an attempt that it will repeat skipped. Before version 7, nothing else marks one. */
    private static boolean wasRetried(ITestResult result) {
        try {
            return result.wasRetried();
        } catch (NoSuchMethodError older) {
            boolean hasFailed = result.getThrowable() != null && !(result.getThrowable() instanceof SkipException);
            return hasFailed && result.getMethod().getRetryAnalyzer() != null;
        }
    }

    private static Told told(ITestNGMethod method, String number) {
        return new Told(method.getTestClass().getName(), method.getMethodName(), number);
    }

    private static final class Keeping implements IMethodInterceptor {
        private final List<String> ids = new ArrayList<>();

        Keeping(List<ITestNGMethod> wanted) {
            for (ITestNGMethod method : wanted) ids.add(told(method, null).id);
        }

        @Override
        public List<IMethodInstance> intercept(List<IMethodInstance> methods, ITestContext context) {
            List<IMethodInstance> kept = new ArrayList<>(methods);
            kept.removeIf(one -> !ids.contains(told(one.getMethod(), null).id));
            return kept;
        }
    }
}
