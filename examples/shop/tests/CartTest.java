import java.util.concurrent.CyclicBarrier;

/** Each public method is a test. One that is deprecated runs only when it is named. */
public final class CartTest {
    public static void anEmptyCartCostsNothing() {
        expect(0, new Cart().total());
    }

    public static void aSmallOrderPaysShipping() {
        expect(1490, new Cart().add(400).add(600).total());
    }

    public static void shippingIsFreeFromFifty() {
        expect(5000, new Cart().add(5000).total());
    }

    public static void aNegativePriceIsRefused() {
        try {
            new Cart().add(-1);
        } catch (IllegalArgumentException expected) {
            return;
        }
        throw new AssertionError("the price was accepted");
    }

    /** Hangs on purpose, for most of a minute: two threads lock two carts in opposite orders. */
    @Deprecated
    public static void cartsCanBeMerged() throws InterruptedException {
        Cart mine = new Cart(), yours = new Cart();
        CyclicBarrier eachHasOne = new CyclicBarrier(2, () -> System.out.println("merging the carts"));
        merge("merge-mine", mine, yours, eachHasOne);
        merge("merge-yours", yours, mine, eachHasOne).join(45_000);
        throw new AssertionError("the merge never ended");
    }

    private static Thread merge(String name, Cart into, Cart from, CyclicBarrier eachHasOne) {
        Thread thread = new Thread(() -> {
            synchronized (into) {
                try {
                    eachHasOne.await();
                } catch (Exception interrupted) {
                    return;
                }
                synchronized (from) {
                    into.add(from.total());
                }
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    private static void expect(int expected, int actual) {
        if (expected != actual) throw new AssertionError("expected " + expected + " but was " + actual);
    }

    public static void main(String[] arguments) throws Exception {
        try {
            CartTest.class.getMethod(arguments[0]).invoke(null);
        } catch (java.lang.reflect.InvocationTargetException failure) {
            java.nio.file.Files.write(java.nio.file.Paths.get(arguments[1]), failure.getCause().toString().getBytes());
            System.exit(1);
        }
    }
}
