public class Fraction {
    private final int top, bottom;

    public Fraction(int top, int bottom) {
        if (bottom == 0) throw new IllegalArgumentException("the denominator is zero");
        int common = gcd(Math.abs(top), Math.abs(bottom)) * Integer.signum(bottom);
        this.top = top / common;
        this.bottom = bottom / common;
    }

    private static int gcd(int a, int b) {
        return java.math.BigInteger.valueOf(a).gcd(java.math.BigInteger.valueOf(b)).intValue();
    }

    public Fraction plus(Fraction other) {
        long sum = (long) top * other.bottom + (long) other.top * bottom;
        return new Fraction(Math.toIntExact(sum), Math.multiplyExact(bottom, other.bottom));
    }

    @Override
    public String toString() {
        return top + "/" + bottom;
    }
}
