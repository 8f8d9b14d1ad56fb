package jaild;

import java.io.*;
import java.nio.charset.StandardCharsets;
import java.nio.file.*;
import java.util.*;
import java.util.stream.*;

/** Finds the instructor's classes, runs them, and writes what happens for jailctl. */
public final class Events {
    // Tests often replace these streams, to read what the program prints.
    private static final PrintStream OUT = System.out, ERR = System.err;
    private static final Set<String> DONE = new HashSet<>();
    private static final Map<String, String> FILES = new TreeMap<>();
    private static OutputStream events;

    public static void main(String[] arguments) throws Exception {
        events = new FileOutputStream("/work/.jaild-events", true);
        DONE.addAll(Files.readAllLines(Paths.get("/program/done")));
        try {
            List<Class<?>> classes = instructorsClasses();
            Runnable older = JUnit4.plan(classes);
            if (Files.exists(Paths.get("/program/JUnit5.java"))) {
                Class.forName("jaild.JUnit5").getMethod("run", List.class).invoke(null, classes);
            }
            older.run();
            write("end", "", "");
        } catch (Throwable error) {
            error.printStackTrace(ERR);
            halt(1);
        }
        halt(0);
    }

    /** Neither the student's threads nor their shutdown hooks can delay this. */
    static void halt(int status) {
        OUT.flush();
        Runtime.getRuntime().halt(status);
    }

    /** The top-level classes that were compiled from the instructor's files. */
    private static List<Class<?>> instructorsClasses() throws Exception {
        List<String> sources = new ArrayList<>(Files.readAllLines(Paths.get("/program/tests")));
        sources.addAll(Files.readAllLines(Paths.get("/program/support")));
        Path root = Paths.get("/program");
        for (Path path : Files.walk(root).collect(Collectors.toList())) {
            String name = root.relativize(path).toString();
            if (!name.endsWith(".class") || name.contains("$") || name.contains("-")) continue;
            String bytes = new String(Files.readAllBytes(path), StandardCharsets.ISO_8859_1);
            String folder = name.substring(0, name.lastIndexOf('/') + 1);
            String className = name.substring(0, name.length() - 6).replace('/', '.');
            for (String source : sources) {
                String own = source.substring(source.lastIndexOf('/') + 1);
                boolean isBest = !FILES.containsKey(className) || source.endsWith(folder + own);
                if (own.endsWith(".java") && isBest && bytes.contains(constant(own))) FILES.put(className, source);
            }
        }
        List<Class<?>> classes = new ArrayList<>();
        for (String name : FILES.keySet()) classes.add(Class.forName(name, false, Events.class.getClassLoader()));
        return classes;
    }

    /** A text as a class file stores it. */
    private static String constant(String text) throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        new DataOutputStream(bytes).writeUTF(text);
        return bytes.toString("ISO-8859-1");
    }

    static String fileOf(String className) {
        return FILES.getOrDefault(className.split("\\$")[0], "");
    }

    /** A class's name, with its package only if another class has the same name. */
    static String nameOf(String className) {
        String simple = className.substring(className.lastIndexOf('.') + 1), top = "." + simple.split("\\$")[0];
        int alike = 0;
        for (String other : FILES.keySet()) if (("." + other).endsWith(top)) alike++;
        return (alike > 1 ? className : simple).replace('$', '.');
    }

    static boolean isDone(String file, String name) {
        return DONE.contains(escaped(file) + "\t" + escaped(name));
    }

    /** Starts a test or a group, and marks its place in the output. */
    static void begin(String kind, String file, String name) {
        for (PrintStream stream : new PrintStream[] {OUT, ERR}) {
            stream.write(0x1e);
            stream.flush();
        }
        write(kind, file, name, Long.toString(System.nanoTime() / 1000000));
    }

    /** Writes a failure, with the stack frames of the tests and the submission. */
    static void fail(String kind, String file, String name, String title, Throwable error) {
        StringBuilder details = new StringBuilder(title.isEmpty() ? "" : title + "\n");
        Throwable cause = error;
        for (int depth = 0; cause != null && depth < 4; depth++, cause = cause.getCause()) {
            details.append(depth > 0 ? "Caused by: " : "").append(cut(cause.toString())).append('\n');
            int shown = 0;
            for (StackTraceElement frame : cause.getStackTrace()) {
                if (!frame.getClassName().matches("(org\\.junit|junit|org\\.hamcrest|jaild|java|jdk|sun)\\..*")) {
                    details.append("    at ").append(frame).append('\n');
                    if (++shown == 6) break;
                }
            }
        }
        boolean isPlain = error instanceof AssertionError && error.getMessage() != null;
        write(kind, file, name, cut(isPlain ? error.getMessage() : error.toString()), details.toString());
        // The thread of a test that timed out runs on, and would slow the others.
        if (error.getClass().getName().matches(".*(TimedOut|Timeout)Exception")
                || String.valueOf(error.getMessage()).contains("execution timed out after")) halt(0);
    }

    private static String cut(String text) {
        return text.length() > 600 ? text.substring(0, 600) + "..." : text;
    }

    static synchronized void write(String kind, String... fields) {
        StringBuilder line = new StringBuilder(kind);
        for (String field : fields) line.append('\t').append(escaped(field));
        try {
            events.write(line.append('\n').toString().getBytes(StandardCharsets.UTF_8));
        } catch (IOException error) {
            error.printStackTrace(ERR);
            halt(1);
        }
    }

    private static String escaped(String text) {
        return text.replace("\\", "\\\\").replace("\n", "\\n").replace("\t", "\\t").replace("\r", "");
    }
}
