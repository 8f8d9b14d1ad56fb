// Asks for two lines. Give it one: echo Ada | jailctl run --stdin-end stop examples/Greeter.java
import java.util.Scanner;

public class Greeter {
    public static void main(String[] args) {
        Scanner in = new Scanner(System.in);
        System.out.print("Your name? ");
        String name = in.nextLine();
        System.out.print("Your course? ");
        System.out.println("Welcome to " + in.nextLine() + ", " + name + "!");
    }
}
