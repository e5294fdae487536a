import java.util.ArrayList;
import java.util.List;

/** A shopping cart. Prices are in cents. */
final class Cart {
    static final int FREE_SHIPPING_FROM = 5000;
    static final int SHIPPING = 490;

    private final List<Integer> prices = new ArrayList<>();

    Cart add(int price) {
        if (price < 0) throw new IllegalArgumentException("a negative price");
        prices.add(price);
        return this;
    }

    int total() {
        int goods = prices.stream().mapToInt(Integer::intValue).sum();
        return goods == 0 || goods >= FREE_SHIPPING_FROM ? goods : goods + SHIPPING;
    }
}
