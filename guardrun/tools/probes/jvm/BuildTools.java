package guardrun;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** The hooks in Gradle and in Maven's Surefire, which pass the probes on to the tests' JVM. */
public final class BuildTools {
    private BuildTools() {}

    /** No variable or property gives Gradle an init script. */
    public static Object main(Object none, Object arguments) {
        if (!Events.areWanted()) return arguments;
        List<String> all = new ArrayList<>(Arrays.asList((String[]) arguments));
        all.addAll(0, Arrays.asList("-I", Agent.folder + "/init.gradle"));
        return all.toArray(new String[0]);
    }

    /** A property would take the place of the pom's own line, or of the one that JaCoCo sets. */
    public static Object getArgLine(Object mojo, Object line) {
        if (!Events.areWanted()) return line;
        try {
            List<?> modules = (List<?>) Agent.call(Agent.call(mojo, "getSession"), "getProjects");
            Events.isLastModule = modules.get(modules.size() - 1).equals(Agent.call(mojo, "getProject"));
        } catch (ReflectiveOperationException | RuntimeException unknown) {
            Events.isLastModule = false;
        }
        String own = line == null ? "" : line + " ";
        return own + "-javaagent:" + Agent.folder + "/agent.jar=listen:" + Agent.folder + " -Dguardrun.last=" + Events.isLastModule;
    }

    /** With forkCount=0, the tests see nothing of the JVM's own class path. */
    public static Object createClassLoader(Object classpath, Object loader) {
        try {
            if (Events.areWanted()) Agent.call(loader, "addURL", Agent.listeners().toURI().toURL());
        } catch (ReflectiveOperationException | IOException | RuntimeException unheard) {
            // The tests go on without it.
        }
        return loader;
    }
}
