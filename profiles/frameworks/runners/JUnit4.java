package jaild;

import java.lang.reflect.*;
import java.util.*;
import org.junit.*;
import org.junit.runner.*;
import org.junit.runner.manipulation.*;
import org.junit.runner.notification.*;

/** Runs one class of JUnit 4 or JUnit 3 tests. */
final class JUnit4 extends RunListener {
    private final Class<?> type;
    private final String file, group;
    private final Map<Description, String> names = new HashMap<>();
    private final Set<Description> ended = new HashSet<>();

    private JUnit4(Class<?> type) {
        this.type = type;
        file = Events.fileOf(type.getName());
        group = Events.nameOf(type.getName());
    }

    /** Lists what can be listed without running any code, and returns what runs the tests. */
    static Runnable plan(List<Class<?>> classes) {
        List<JUnit4> planned = new ArrayList<>();
        for (Class<?> type : classes) add(type, planned);
        return () -> planned.forEach(JUnit4::run);
    }

    private static void add(Class<?> type, List<JUnit4> planned) {
        RunWith runWith = type.getAnnotation(RunWith.class);
        // The members of a suite are found by themselves.
        boolean isSuite = runWith != null && runWith.value().getSimpleName().matches("Suite|Enclosed");
        boolean isOld = junit.framework.TestCase.class.isAssignableFrom(type);
        Map<String, Boolean> methods = new TreeMap<>();
        for (Class<?> owner = type; owner != null; owner = owner.getSuperclass()) {
            for (Method method : owner.getDeclaredMethods()) {
                boolean isOldTest = isOld && method.getName().startsWith("test") && method.getParameterCount() == 0
                        && Modifier.isPublic(method.getModifiers());
                boolean isOff = method.isAnnotationPresent(Ignore.class) || type.isAnnotationPresent(Ignore.class);
                if (isOldTest || method.isAnnotationPresent(Test.class)) methods.putIfAbsent(method.getName(), isOff);
            }
        }
        boolean hasTests = !methods.isEmpty() || runWith != null && runWith.value().getSimpleName().equals("Theories");
        if (hasTests && !isSuite && !Modifier.isAbstract(type.getModifiers())) {
            JUnit4 tests = new JUnit4(type);
            planned.add(tests);
            methods.forEach((name, isOff) ->
                    Events.write(isOff ? "off" : runWith == null ? "test" : "guess", tests.file, tests.group + "." + name));
        }
        for (Class<?> inner : type.getDeclaredClasses()) if (Modifier.isStatic(inner.getModifiers())) add(inner, planned);
    }

    private void run() {
        if (Events.isDone(file, group) || type.isAnnotationPresent(Ignore.class)) return;
        Events.begin("open", file, group);
        Runner runner = Request.aClass(type).getRunner();
        declare(runner.getDescription(), "");
        try {
            new Filter() {
                @Override public boolean shouldRun(Description test) {
                    return !names.containsKey(test) || !Events.isDone(file, names.get(test));
                }

                @Override public String describe() { return "unfinished tests"; }
            }.apply(runner);
            RunNotifier notifier = new RunNotifier();
            notifier.addListener(this);
            runner.run(notifier);
        } catch (NoTestsRemainException finished) {
            // An earlier run has the results.
        }
        Events.write("close", file, group);
    }

    /** A set of parameters is named by its number, since its text can differ between runs. */
    private void declare(Description test, String number) {
        String method = test.getMethodName();
        if (test.isTest() && method != null && !method.equals("initializationError")) {
            names.put(test, group + "." + (number.isEmpty() ? method : method.split("\\[")[0] + number));
            Events.write(test.getAnnotation(Ignore.class) == null ? "test" : "off", file, names.get(test));
        }
        int index = 0;
        for (Description child : test.getChildren()) {
            declare(child, child.getDisplayName().startsWith("[") ? "[" + index++ + "]" : number);
        }
    }

    @Override public void testStarted(Description test) {
        if (names.containsKey(test)) Events.begin("start", file, names.get(test));
    }

    @Override public void testFailure(Failure failure) {
        Description test = failure.getDescription();
        if (!names.containsKey(test)) {
            boolean isInvalid = failure.getException().getClass().getSimpleName().equals("InvalidTestClassError");
            if (isInvalid) Events.write("mistake", file, group, failure.getMessage());
            Events.fail("broken", file, group, "", failure.getException());
        } else if (ended.add(test)) {
            String title = names.get(test).endsWith(test.getMethodName()) ? "" : test.getMethodName();
            Events.fail("fail", file, names.get(test), title, failure.getException());
        }
    }

    @Override public void testAssumptionFailure(Failure failure) {
        Description test = failure.getDescription();
        for (Description child : test.getChildren()) testAssumptionFailure(new Failure(child, failure.getException()));
        if (names.containsKey(test) && ended.add(test)) Events.write("skip", file, names.get(test));
    }

    @Override public void testFinished(Description test) {
        if (names.containsKey(test) && ended.add(test)) Events.write("pass", file, names.get(test));
    }
}
