package jaild;

import java.lang.reflect.*;
import java.util.*;
import org.junit.jupiter.api.Disabled;
import org.junit.jupiter.api.extension.*;
import org.junit.platform.commons.support.AnnotationSupport;
import org.junit.platform.engine.*;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.engine.support.descriptor.*;
import org.junit.platform.launcher.*;
import org.junit.platform.launcher.core.*;

/** Runs Jupiter tests. */
public final class JUnit5 implements TestExecutionListener {
    /** The file and the name of each test and container, by its unique id. */
    private static final Map<String, String[]> PLACES = new HashMap<>();
    private final Set<String> taken = new HashSet<>();
    private TestPlan plan;

    public static void run(List<Class<?>> classes) {
        LauncherDiscoveryRequestBuilder request = LauncherDiscoveryRequestBuilder.request()
                .configurationParameter("junit.jupiter.extensions.autodetection.enabled", "true")
                .configurationParameter("junit.jupiter.execution.parallel.enabled", "false");
        for (Class<?> type : classes) select(type, request);
        LauncherConfig config = LauncherConfig.builder()
                .enableTestEngineAutoRegistration(false)
                .enableTestExecutionListenerAutoRegistration(false)
                .addTestEngines(new org.junit.jupiter.engine.JupiterTestEngine())
                .build();
        LauncherFactory.create(config).execute(request.build(), new JUnit5());
    }

    private static void select(Class<?> type, LauncherDiscoveryRequestBuilder request) {
        if (!Modifier.isAbstract(type.getModifiers())) request.selectors(DiscoverySelectors.selectClass(type));
        for (Class<?> inner : type.getDeclaredClasses()) if (Modifier.isStatic(inner.getModifiers())) select(inner, request);
    }

    private static boolean isDone(String id) {
        String[] place = PLACES.get(id);
        return place != null && Events.isDone(place[0], place[1]);
    }

    /** Leaves out what an earlier run has finished. */
    public static final class Skipper implements ExecutionCondition, InvocationInterceptor {
        @Override public ConditionEvaluationResult evaluateExecutionCondition(ExtensionContext context) {
            if (isDone(context.getUniqueId())) return ConditionEvaluationResult.disabled("finished");
            return ConditionEvaluationResult.enabled("unfinished");
        }

        @Override public void interceptDynamicTest(
                Invocation<Void> invocation, DynamicTestInvocationContext test, ExtensionContext context) throws Throwable {
            if (isDone(context.getUniqueId())) invocation.skip();
            else invocation.proceed();
        }
    }

    @Override public void testPlanExecutionStarted(TestPlan started) {
        plan = started;
        for (TestIdentifier engine : plan.getRoots()) for (TestIdentifier test : plan.getChildren(engine)) declare(test, false);
    }

    @Override public void dynamicTestRegistered(TestIdentifier test) {
        declare(test, false);
    }

    /** A generated test is named by its number, since its text can differ between runs. */
    private void declare(TestIdentifier test, boolean isOff) {
        String[] parent = PLACES.get(test.getParentId().get());
        String last = UniqueId.parse(test.getUniqueId()).getLastSegment().getValue();
        TestSource source = test.getSource().orElse(null);
        String name = last.startsWith("#") ? parent[1] + "[" + last.substring(1) + "]"
                : parent == null ? Events.nameOf(last) : parent[1] + "." + last.split("\\(")[0];
        String file = parent == null ? Events.fileOf(last) : parent[0], plain = name;
        for (int copy = 2; !taken.add(name); copy++) name = plain + " (" + copy + ")";
        PLACES.put(test.getUniqueId(), new String[] {file, name});
        AnnotatedElement element = source instanceof MethodSource ? ((MethodSource) source).getJavaMethod()
                : source instanceof ClassSource ? ((ClassSource) source).getJavaClass() : null;
        isOff |= element != null && AnnotationSupport.isAnnotated(element, Disabled.class);
        if (test.isTest() || source instanceof MethodSource && !last.startsWith("#")) {
            Events.write(isOff ? "off" : test.isTest() ? "test" : "guess", file, name);
        }
        for (TestIdentifier child : plan.getChildren(test)) declare(child, isOff);
    }

    @Override public void executionSkipped(TestIdentifier test, String reason) {
        String[] place = PLACES.get(test.getUniqueId());
        if (place == null || isDone(test.getUniqueId())) return;
        // No submission has a say in the operating system, or in Java's version.
        boolean isOff = reason.startsWith("Disabled on ");
        if (plan.getChildren(test).isEmpty()) Events.write(isOff ? "off" : "skip", place[0], place[1]);
        for (TestIdentifier child : plan.getChildren(test)) executionSkipped(child, reason);
    }

    @Override public void executionStarted(TestIdentifier test) {
        String[] place = PLACES.get(test.getUniqueId());
        if (place != null) Events.begin(test.isTest() ? "start" : "open", place[0], place[1]);
    }

    @Override public void executionFinished(TestIdentifier test, TestExecutionResult result) {
        String[] place = PLACES.get(test.getUniqueId());
        if (place == null) return;
        if (result.getStatus() == TestExecutionResult.Status.FAILED) {
            String title = test.getDisplayName().endsWith("()") || !test.isTest() ? "" : test.getDisplayName();
            Events.fail(test.isTest() ? "fail" : "broken", place[0], place[1], title, result.getThrowable().get());
        } else if (result.getStatus() == TestExecutionResult.Status.ABORTED) {
            executionSkipped(test, "");
        } else if (test.isTest()) {
            Events.write("pass", place[0], place[1]);
        }
        if (!test.isTest()) Events.write("close", place[0], place[1]);
    }
}
