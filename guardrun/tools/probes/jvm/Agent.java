package guardrun;

import java.io.File;
import java.io.IOException;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.lang.reflect.Method;
import java.security.ProtectionDomain;
import java.util.jar.JarFile;

/**
 * Gets the probes into Gradle, Maven and their test JVMs, and leaves each of their settings as it is.
 *
 * <p>Its option is the folder of the probes. In a test JVM, "listen:" comes before that.
 */
public final class Agent implements ClassFileTransformer {
    private static final String SUREFIRE = "org/apache/maven/plugin/surefire/AbstractSurefireMojo";
    private static final String NOTIFIER = "org/junit/runner/notification/RunNotifier";
    // A class, its method, what of that passes through the hook, and the class that has a hook of that name.
    private static final String[][] HOOKS = {
        {"org/gradle/launcher/GradleMain", "main", "argument", "guardrun/BuildTools"},
        {SUREFIRE, "getArgLine", "result", "guardrun/BuildTools"},
        {"org/apache/maven/surefire/booter/Classpath", "createClassLoader", "result", "guardrun/BuildTools"},
        {"org/junit/runners/ParentRunner", "getFilteredChildren", "result", "guardrun/JUnit4"},
        {NOTIFIER, "fireTestStarted", "argument", "guardrun/JUnit4"},
        {NOTIFIER, "fireTestFailure", "argument", "guardrun/JUnit4"},
        {NOTIFIER, "fireTestAssumptionFailed", "argument", "guardrun/JUnit4"},
        {NOTIFIER, "fireTestIgnored", "argument", "guardrun/JUnit4"},
        {NOTIFIER, "fireTestFinished", "argument", "guardrun/JUnit4"},
        {NOTIFIER, "fireTestRunFinished", "argument", "guardrun/JUnit4"},
    };

    static String folder;

    public static void premain(String option, Instrumentation jvm) throws IOException {
        if (folder != null) return; // a run inside another has been given it twice
        folder = option.substring(option.indexOf('/'));
        if (option.startsWith("listen:")) jvm.appendToSystemClassLoaderSearch(new JarFile(listeners()));
        jvm.addTransformer(new Agent());
    }

    /** The JUnit Platform and TestNG find their listeners there by themselves. */
    static File listeners() {
        return new File(folder, "listeners.jar");
    }

    @Override
    public byte[] transform(ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] code) {
        ClassFile file = null;
        for (String[] hook : HOOKS) {
            if (!hook[0].equals(name)) continue;
            if (file == null) file = new ClassFile(code);
            file.wrap(hook[1], hook[2].equals("result"), hook[3]);
        }
        return file == null ? null : file.bytes();
    }

    /** The hooks are loaded before any tool, so they can call one only by name. */
    static Object call(Object target, String name, Object... arguments) throws ReflectiveOperationException {
        for (Class<?> kind = target.getClass(); kind != null; kind = kind.getSuperclass()) {
            for (Method method : kind.getDeclaredMethods()) {
                if (!method.getName().equals(name) || method.getParameterCount() != arguments.length) continue;
                method.setAccessible(true);
                return method.invoke(target, arguments);
            }
        }
        throw new NoSuchMethodException(name);
    }
}
