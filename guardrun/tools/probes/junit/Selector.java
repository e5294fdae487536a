package guardrun;

import java.io.IOException;
import java.lang.reflect.Field;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.HashSet;
import java.util.Set;
import org.junit.platform.engine.FilterResult;
import org.junit.platform.engine.TestDescriptor;
import org.junit.platform.launcher.PostDiscoveryFilter;

/** Takes only the tests that GUARDRUN_SELECT wants. The JUnit Platform loads this from 1.7 on. */
public final class Selector implements PostDiscoveryFilter {
    static volatile boolean isLoaded;

    private static final Set<String> ONLY = new HashSet<>();
    private static final Set<String> SKIP = new HashSet<>();
    private static final Set<String> WITH_CHOSEN_CASES = new HashSet<>();
    private static boolean takesAll = true;
    private static boolean isSameSource;

    static {
        try {
            String file = System.getenv("GUARDRUN_SELECT");
            if (file != null) read(new String(Files.readAllBytes(Paths.get(file)), StandardCharsets.US_ASCII));
        } catch (IOException | RuntimeException unselected) {
            takesAll = true;
        }
    }

    public Selector() {
        isLoaded = true;
    }

    /** Enough of JSON for that one file, in which a text that is in no list is a name. */
    private static void read(String json) {
        Set<String> list = null;
        String name = "";
        for (int at = 0; at < json.length(); at++) {
            char mark = json.charAt(at);
            if (mark == '[') list = name.equals("only") ? ONLY : SKIP;
            if (mark == ']') list = null;
            if (list == ONLY) takesAll = false;
            if (mark == 't' && name.equals("same_source")) isSameSource = true;
            if (mark != '"') continue;
            StringBuilder text = new StringBuilder();
            while ((mark = json.charAt(++at)) != '"') {
                if (mark != '\\') text.append(mark);
                else if ((mark = json.charAt(++at)) != 'u') text.append("\"\\/\b\f\n\r\t".charAt("\"\\/bfnrt".indexOf(mark)));
                else text.append((char) Integer.parseInt(json.substring(at + 1, (at += 4) + 1), 16));
            }
            if (list == null) name = text.toString();
            else list.add(text.toString());
        }
        for (String id : ONLY) {
            for (int end = id.indexOf("]/["); end > 0; end = id.indexOf("]/[", end + 1)) {
                WITH_CHOSEN_CASES.add(id.substring(0, end + 1));
            }
        }
    }

    @Override
    public FilterResult apply(TestDescriptor test) {
        if ((takesAll && SKIP.isEmpty()) || !Events.areWanted() || !test.getChildren().isEmpty()) {
            return FilterResult.includedIf(true);
        }
        String id = Events.scope() + test.getUniqueId();
        boolean isChosen = takesAll || isOrLiesIn(id, ONLY);
        if (isOrLiesIn(id, SKIP) || !(isChosen || WITH_CHOSEN_CASES.contains(id))) return FilterResult.includedIf(false);
        if (isSameSource) chooseCases(test, id, isChosen);
        return FilterResult.includedIf(true);
    }

    private static boolean isOrLiesIn(String id, Set<String> ids) {
        for (int end = id.indexOf("]/["); end > 0; end = id.indexOf("]/[", end + 1)) {
            if (ids.contains(id.substring(0, end + 1))) return true;
        }
        return ids.contains(id);
    }

    /**
     * The cases of a parameterised test are made only as it runs, and no API leaves some out. Jupiter 5.9 and
     * later ask a set of indexes, which this replaces. With any other version, all the cases run.
     */
    private static void chooseCases(TestDescriptor template, String id, boolean isChosen) {
        if (!id.matches(".*/\\[test-template:[^/]*")) return;
        Set<Integer> indexes = new HashSet<Integer>() {
            @Override
            public boolean isEmpty() {
                return false;
            }

            @Override
            public boolean contains(Object index) {
                String one = id + "/[test-template-invocation:#" + ((Integer) index + 1) + "]";
                return (isChosen || ONLY.contains(one)) && !SKIP.contains(one);
            }
        };
        try {
            Object filter = template.getClass().getMethod("getDynamicDescendantFilter").invoke(template);
            Field field = filter.getClass().getDeclaredField("allowedIndices");
            field.setAccessible(true);
            field.set(filter, indexes);
        } catch (ReflectiveOperationException | RuntimeException allCases) {
            // See above.
        }
    }
}
