import java.lang.management.ManagementFactory;

/** Prints the heap in MiB, the CPUs, the collector and the temp directory. Then it lives for N ms. */
public final class Probe {
    public static void main(String[] arguments) throws Exception {
        String heap = ManagementFactory.getPlatformMXBean(com.sun.management.HotSpotDiagnosticMXBean.class)
            .getVMOption("MaxHeapSize").getValue();
        System.out.println((Long.parseLong(heap) >> 20) + "," + Runtime.getRuntime().availableProcessors() + ","
            + ManagementFactory.getGarbageCollectorMXBeans().get(0).getName() + "," + System.getProperty("java.io.tmpdir"));
        Thread.sleep(Long.parseLong(arguments[0]));
    }
}
