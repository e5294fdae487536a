package guardrun;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** This JVM's side of GUARDRUN_SELECT. An id is a path such as [class:Cart]/[test:pays]/[case:1]. */
public final class Selection {
    private static final Set<String> ONLY = new HashSet<>(), SKIP = new HashSet<>();
    private static final Set<String> AROUND_ONLY = new HashSet<>(), AROUND_SKIP = new HashSet<>();
    private static boolean takesAll = true;
    /** If not, a case's number may now be another case's. */
    public static boolean isSameSource;

    static {
        try {
            String file = System.getenv("GUARDRUN_SELECT");
            if (file != null) read(new String(Files.readAllBytes(Paths.get(file)), StandardCharsets.US_ASCII));
        } catch (IOException | RuntimeException unselected) {
            takesAll = true;
        }
    }

    private Selection() {}

    /** Enough of JSON for that one file, in which a text that is in no list is a name. */
    private static void read(String json) {
        Set<String> list = null;
        String name = "";
        for (int at = 0; at < json.length(); at++) {
            char mark = json.charAt(at);
            if (mark == '[') list = name.startsWith("only") ? ONLY : SKIP;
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
        for (String id : ONLY) AROUND_ONLY.addAll(wholesOf(id));
        for (String id : SKIP) AROUND_SKIP.addAll(wholesOf(id));
    }

    private static List<String> wholesOf(String id) {
        List<String> wholes = new ArrayList<>();
        for (int end = id.indexOf("]/["); end > 0; end = id.indexOf("]/[", end + 1)) wholes.add(id.substring(0, end + 1));
        return wholes;
    }

    private static boolean isOrLiesIn(String id, Set<String> ids) {
        for (String whole : wholesOf(id)) if (ids.contains(whole)) return true;
        return ids.contains(id);
    }

    public static boolean leavesAnyOut() {
        return (!takesAll || !SKIP.isEmpty()) && Events.areWanted();
    }

    public static boolean wants(String id) {
        return (takesAll || isOrLiesIn(id, ONLY)) && !isOrLiesIn(id, SKIP);
    }

    /** Whether it is wanted, or one of its cases is. */
    public static boolean wantsAnyOf(String id) {
        return wants(id) || (AROUND_ONLY.contains(id) && !isOrLiesIn(id, SKIP));
    }

    public static boolean skipsACaseOf(String id) {
        return AROUND_SKIP.contains(id);
    }
}
