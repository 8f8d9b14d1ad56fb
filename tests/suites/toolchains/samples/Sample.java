// The same sample in every language: the first argument chooses what it does.
import java.util.Scanner;

public class Sample {
    static int recurse(int depth) {
        return depth == 0 ? 0 : recurse(depth - 1) + 1;
    }

    public static void main(String[] args) throws Exception {
        switch (args[0]) {
            case "ask" -> {
                Scanner in = new Scanner(System.in);
                for (int i = 0; i < 2; i++) System.out.println("é " + in.nextLine());
            }
            case "rest" -> {
                Thread.sleep(300);
                for (long end = System.nanoTime() + 300_000_000; System.nanoTime() < end; ) {}
            }
            case "hold" -> {
                byte[][] held = new byte[Integer.parseInt(args[1])][1 << 20];
            }
            case "grab" -> {
                long[] block = new long[1 << 27];
            }
            case "recurse" -> recurse(-1);
            case "hang" -> {
                System.out.println("a");
                Thread.sleep(600_000);
            }
            default -> System.exit(1);
        }
    }
}
