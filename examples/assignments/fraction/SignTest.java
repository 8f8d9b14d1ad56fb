import static org.junit.jupiter.api.Assertions.assertEquals;

import org.junit.jupiter.api.Test;

class SignTest {
    @Test
    void movesUp() {
        assertEquals("-1/2", new Fraction(2, -4).toString());
    }

    @Test
    void cancels() {
        assertEquals("1/2", new Fraction(-2, -4).toString());
    }
}
