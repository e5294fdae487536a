"""Which test a thread dump shows to be running. tests/tools has the real frameworks."""

import pytest

from guardrun.results.dialects.thread_dumps import running_in_jvm, running_in_python

REFLECTION = (
    "java.lang.invoke.LambdaForm$DMH/0x000000007f001000.invokeVirtual(java.base@25/LambdaForm$DMH)",
    "jdk.internal.reflect.DirectMethodHandleAccessor.invoke(java.base@25/DirectMethodHandleAccessor.java:104)",
    "java.lang.reflect.Method.invoke(java.base@25/Method.java:565)",
)
DRAINS = ("shop.Feed.await(Feed.java:9)", "shop.FeedTest.drains(FeedTest.java:3)", *REFLECTION)
JUNIT4 = "org.junit.runners.model.FrameworkMethod.invokeExplosively(FrameworkMethod.java:61)"
JUNIT4_TEST = (JUNIT4, "org.junit.internal.runners.statements.InvokeMethod.evaluate(InvokeMethod.java:17)")
JUNIT5 = (
    "org.junit.platform.commons.util.ReflectionUtils.invokeMethod(ReflectionUtils.java:727)",
    "org.junit.jupiter.engine.execution.MethodInvocation.proceed(MethodInvocation.java:60)",
)
TESTNG = "org.testng.internal.MethodInvocationHelper.invokeMethod(MethodInvocationHelper.java:100)"
TEST, SET_UP = (
    (("shop.FeedTest.drains", "FeedTest.java:3"), True),
    (("shop.FeedTest.drains", "FeedTest.java:3"), False),
)


def thread(*frames):
    return '\n"main" #1 prio=5\n   java.lang.Thread.State: WAITING\n' + "".join(
        f"\tat {one}\n" for one in frames
    )


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ((*DRAINS, *JUNIT4_TEST), TEST),
        ((*DRAINS, *JUNIT5), TEST),
        ((*DRAINS, TESTNG), TEST),
        (("shop.Helper.call(Helper.java:1)", *REFLECTION, *DRAINS, *JUNIT4_TEST), TEST),
        (
            (
                *DRAINS,
                *JUNIT4_TEST,
                "org.apache.maven.Provider.run(Provider.java:1)",
                *REFLECTION,
                "A.b(A.java:1)",
            ),
            TEST,
        ),
        ((*DRAINS, "Launcher.main(Launcher.java:5)"), TEST),
        (
            ("p.PayKt.pays(pay.kts:4)", *REFLECTION, "k.Child.main(Child.kt:1)"),
            (("p.PayKt.pays", "pay.kts:4"), True),
        ),
        (
            (*DRAINS, JUNIT4, "org.junit.internal.runners.statements.RunBefores.invokeMethod(R.java:33)"),
            SET_UP,
        ),
        (
            (*DRAINS, *JUNIT5, "org.junit.jupiter.engine.extension.T.interceptLifecycleMethod(T.java:1)"),
            SET_UP,
        ),
        ((*DRAINS, TESTNG, "org.testng.internal.Invoker.invokeConfigurationMethod(Invoker.java:1)"), SET_UP),
    ],
)
def test_what_a_runner_has_called_is_named(frames, expected):
    assert running_in_jvm(thread("java.lang.Object.wait(Native Method)") + thread(*frames)) == [expected]


@pytest.mark.parametrize(
    "frames",
    [
        ("shop.FeedTest.lambda$drains$0(FeedTest.java:3)", "java.lang.Thread.run(Thread.java:1)"),
        ("shop.Server.serve(Server.java:3)", *REFLECTION, "shop.Main.main(Main.java:1)"),
        ("shop.Latest.contest(Testament.java:3)", *REFLECTION, "shop.Main.main(Main.java:1)"),
        ("FeedTest.main(FeedTest.java:3)", *REFLECTION, "com.sun.tools.javac.launcher.Main.run(Main.java:1)"),
        (
            "shop.TestTask.run(TestTask.java:3)",
            *REFLECTION,
            "org.gradle.internal.JavaMethod.invoke(J.java:1)",
        ),
        ("org.gradle.api.tasks.testing.Test.executeTests(Test.java:1)", *REFLECTION, "a.B.c(B.java:1)"),
    ],
)
def test_anything_else_is_not_guessed_at(frames):
    assert running_in_jvm(thread(*frames)) == []


def python(*frames):
    return 'Process 1: python\n\nThread 1 (idle): "MainThread"\n' + "".join(f"    {one}\n" for one in frames)


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        (
            ("test_it (tests/feed.py:6)", "patched (unittest/mock.py:1)", "pytest_pyfunc_call (python.py:1)"),
            [(("tests.feed.test_it", "feed.py:6"), True)],
        ),
        (
            ("Feed.test_it (feed.py:6)", "TestCase._callTestMethod (unittest/case.py:1)"),
            [(("feed.Feed.test_it", "feed.py:6"), True)],
        ),
        (
            ("database (conftest.py:2)", "call_fixture_func (_pytest/fixtures.py:1)"),
            [(("conftest.database", "conftest.py:2"), False)],
        ),
        (("select (selectors.py:1)", "inner (plugin.py:1)", "pytest_pyfunc_call (python.py:1)"), []),
        (("test_connection (server.py:6)", "<module> (server.py:9)"), []),
    ],
    ids=["decorated", "unittest", "fixture", "coroutine", "no-runner"],
)
def test_python(frames, expected):
    assert running_in_python(python(*frames)) == expected
