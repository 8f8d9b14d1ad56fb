// Uses the system as coursework does, and names each part that worked.
import com.sun.net.httpserver.HttpServer;
import java.lang.management.ManagementFactory;
import java.net.*;
import java.net.http.*;
import java.nio.ByteBuffer;
import java.nio.channels.*;
import java.nio.file.*;
import java.security.SecureRandom;
import java.time.*;
import java.util.concurrent.*;
import java.util.stream.IntStream;

public class Main {
    static void check(boolean holds) {
        if (!holds) throw new AssertionError();
    }

    public static void main(String[] arguments) throws Exception {
        try (var pool = Executors.newVirtualThreadPerTaskExecutor()) {
            check(pool.submit(() -> { Thread.sleep(1); return IntStream.range(0, 4).parallel().sum(); }).get() == 6);
        }
        System.out.println("threads");

        var child = new ProcessBuilder("echo", "hi").start();
        check(child.inputReader().readLine().equals("hi") && child.onExit().get().exitValue() == 0);
        check(ProcessHandle.current().info().command().isPresent());
        System.out.println("processes");

        var file = Files.writeString(Files.createTempFile("a", ""), "hi");
        var copy = Files.copy(file, Path.of("copy"), StandardCopyOption.COPY_ATTRIBUTES);
        try (var channel = FileChannel.open(copy)) {
            check(channel.map(FileChannel.MapMode.READ_ONLY, 0, 2).get() == 'h');
        }
        check(Files.getFileStore(copy).getUsableSpace() > 0 && Files.getOwner(copy) != null);
        System.out.println("files");

        try (var timer = Executors.newScheduledThreadPool(1)) {
            check(timer.schedule(() -> true, 10, TimeUnit.MILLISECONDS).get());
        }
        System.out.println("timers");

        try (var channel = AsynchronousFileChannel.open(copy)) {
            check(channel.read(ByteBuffer.allocate(9), 0).get() == 2);
        }
        var server = HttpServer.create(new InetSocketAddress(8000), 0);
        server.createContext("/", exchange -> exchange.sendResponseHeaders(204, -1));
        server.start();
        try (var client = HttpClient.newHttpClient()) {
            var request = HttpRequest.newBuilder(URI.create("http://localhost:8000")).build();
            check(client.sendAsync(request, HttpResponse.BodyHandlers.discarding()).get().statusCode() == 204);
        }
        server.stop(0);
        System.out.println("async");

        check(Instant.EPOCH.atZone(ZoneId.of("Europe/Paris")).getHour() == 1 && InetAddress.getLocalHost() != null);
        check(SecureRandom.getInstanceStrong().generateSeed(8).length == 8);
        check(ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() > 0);
        System.out.println("libraries");
    }
}
