package guardrun;

import java.lang.reflect.Field;
import java.util.HashSet;
import java.util.Set;
import org.junit.platform.engine.FilterResult;
import org.junit.platform.engine.TestDescriptor;
import org.junit.platform.launcher.PostDiscoveryFilter;

/** Takes only the tests that are selected. The JUnit Platform loads this from 1.7 on. */
public final class PlatformFilter implements PostDiscoveryFilter {
    static volatile boolean isLoaded;

    public PlatformFilter() {
        isLoaded = true;
    }

    @Override
    public FilterResult apply(TestDescriptor test) {
        if (!Selection.leavesAnyOut() || !test.getChildren().isEmpty()) return FilterResult.includedIf(true);
        String id = Events.scope() + test.getUniqueId();
        for (TestDescriptor one = test; one != null; one = one.getParent().orElse(null)) {
            // A @Suite may be left with no test.
            if (one.getClass().getSimpleName().equals("SuiteTestDescriptor")) set(one, "failIfNoTests", false);
        }
        if (Selection.isSameSource && id.matches(".*/\\[test-template:[^/]*")) chooseCases(test, id);
        return FilterResult.includedIf(Selection.wantsAnyOf(id));
    }

    /**
     * The cases of a parameterised test are made only as it runs, and no API leaves some out. Jupiter 5.9 and
     * later ask a set of indexes, which this replaces. With any other version, all the cases run.
     */
    private static void chooseCases(TestDescriptor template, String id) {
        Set<Integer> indexes = new HashSet<Integer>() {
            @Override
            public boolean isEmpty() {
                return false;
            }

            @Override
            public boolean contains(Object index) {
                return Selection.wants(id + "/[test-template-invocation:#" + ((Integer) index + 1) + "]");
            }
        };
        try {
            set(template.getClass().getMethod("getDynamicDescendantFilter").invoke(template), "allowedIndices", indexes);
        } catch (ReflectiveOperationException | RuntimeException allCases) {
            // See above.
        }
    }

    private static void set(Object target, String name, Object value) {
        try {
            Field field = target.getClass().getDeclaredField(name);
            field.setAccessible(true);
            field.set(target, value);
        } catch (ReflectiveOperationException | RuntimeException otherVersion) {
            // It stays as it is.
        }
    }
}
