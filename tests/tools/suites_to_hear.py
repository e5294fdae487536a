"""One small suite for each runner, in the same shape, so that one test can hold them all to the same result.

In the order in which they run: `adds` passes, `breaks` fails unless FIXED is set, `hangs` waits for 50 s if
HANG is set, `later` passes, and `skipped` is skipped. Each function writes one, and returns its command.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from box import TOOLS
from npm_packages import installed
from real_projects import OTHER, gradle_project, maven_project, needs_gradle, needs_maven, needs_node

needs_go = pytest.mark.needs(str(TOOLS / "go/bin/go"))
CARGO = shutil.which("cargo") or str(TOOLS / "rust/bin/cargo")
needs_cargo = pytest.mark.needs(CARGO)
needs_nextest = pytest.mark.needs(CARGO, str(TOOLS / "nextest/bin/cargo-nextest"))

PYTHON = """import os, time, pytest
def test_adds(): print("said in adds")
def test_breaks(): assert os.getenv("FIXED"), "wrong total"
def test_hangs(): time.sleep(50 if os.environ.get("HANG") else 0)
def test_later(): pass
@pytest.mark.skip
def test_skipped(): pass
"""
UNITTEST = """import os, time, unittest
class Shop(unittest.TestCase):
    def test_adds(self): print("said in adds")
    def test_breaks(self): self.assertTrue(os.environ.get("FIXED"), "wrong total")
    def test_hangs(self): time.sleep(50 if os.environ.get("HANG") else 0)
    def test_later(self): pass
    @unittest.skip("no")
    def test_skipped(self): pass
"""
JAVA = """package shop; import %s;
%s public class ShopTest {
    @Test public void adds() {}
    @Test public void breaks() {
        if (System.getenv("FIXED") == null) throw new AssertionError("wrong total");
    }
    @Test public void hangs() throws Exception { Thread.sleep(System.getenv("HANG") == null ? 0 : 50000); }
    @Test public void later() {}
    %s public void skipped() { %s }
}"""
JAVA_PARTS = {
    "junit5": (
        "org.junit.jupiter.api.*",
        "@TestMethodOrder(MethodOrderer.MethodName.class)",
        "@Test @Disabled",
        "",
    ),
    "junit4": (
        "org.junit.*",
        "@FixMethodOrder(org.junit.runners.MethodSorters.NAME_ASCENDING)",
        "@Test @Ignore",
        "",
    ),
    "testng": ("org.testng.annotations.*", "", "@Test", 'throw new org.testng.SkipException("no");'),
}
RUST = """#[test] fn adds() { println!("said in adds"); }
#[test] fn breaks() { assert!(std::env::var("FIXED").is_ok(), "wrong total"); }
#[test] fn hangs() {
    if std::env::var("HANG").is_ok() { std::thread::sleep(std::time::Duration::from_secs(50)) }
}
#[test] fn later() {}
#[test] #[ignore] fn skipped() {}
"""
GO = """package shop
import ("fmt"; "os"; "testing"; "time")
func Test_adds(t *testing.T) { t.Log("logged in adds"); fmt.Println("said in adds") }
func Test_breaks(t *testing.T) { if os.Getenv("FIXED") == "" { t.Fatal("wrong total\\nin two lines") } }
func Test_hangs(t *testing.T) { if os.Getenv("HANG") != "" { time.Sleep(50 * time.Second) } }
func Test_later(t *testing.T) {}
func Test_skipped(t *testing.T) { t.Skip("no") }
"""
JAVASCRIPT = """describe("shop", () => {
  it("adds", () => {});
  it("breaks", () => { if (!process.env.FIXED) throw new Error("wrong total"); });
  it("hangs", async function () {
    if (!process.env.HANG) return;
    await arguments[0]?.annotate?.("waits"); // vitest may otherwise hold its last events back
    await new Promise((done) => setTimeout(done, 50000));
  });
  it("later", () => {});
  it.skip("skipped", () => {});
});
"""


def pytest_suite(box, *options):
    box.write("test_shop.py", PYTHON)
    box.write(".gitignore", "__pycache__\n")
    return [sys.executable, "-m", "pytest", *options]


def unittest_suite(box):
    box.write("test_shop.py", UNITTEST)
    box.write(".gitignore", "__pycache__\n")
    return [sys.executable, "-m", "unittest"]


def jvm_suite(box, project, framework, *, forks=False):
    command = project(box, framework)
    box.write("src/test/java/shop/ShopTest.java", JAVA % JAVA_PARTS[framework])
    # Debian's Surefire idles for 10 s after a JVM that it has forked.
    return [*command, "-DforkCount=0"] if project is maven_project and not forks else command


def cargo_suite(box, *words, source=RUST):
    box.write("Cargo.toml", '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n')
    box.write("src/lib.rs", source)
    box.write(".gitignore", "target\n")
    box.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    box.env["PATH"] += f":{TOOLS}/nextest/bin:{Path(CARGO).parent}"
    box.env["RUST_TEST_THREADS"] = "1"
    return ["cargo", *(words or ["test"]), "--offline"]


def go_suite(box, source=GO):
    box.write("go.mod", "module example.org/shop\ngo 1.21\n")
    box.write("shop_test.go", source)
    box.env["GOCACHE"] = str(TOOLS / "go-cache")
    box.env["PATH"] += f":{TOOLS}/go{OTHER}/bin"
    # The first build compiles Go's own library, which is no part of any test.
    subprocess.run(["go", "test", "-list=none"], cwd=box.work, env=box.env, capture_output=True, timeout=300)
    return ["go", "test", "./..."]


def npm_suite(box, script):
    is_builtin = script.startswith("node")
    box.write("shop.test.js", 'const { describe, it } = require("node:test");\n' * is_builtin + JAVASCRIPT)
    box.write("package.json", f'{{"scripts": {{"test": "{script}"}}}}')
    if not is_builtin:
        (box / "node_modules").symlink_to(installed(f"js{OTHER}"))
    box.env["NPM_CONFIG_UPDATE_NOTIFIER"] = "false"
    box.env["PATH"] = f"{TOOLS}/node-other/bin:" * bool(OTHER) + box.env["PATH"]
    return [shutil.which("npm"), "test"]


SUITES = {
    "pytest": (pytest_suite, ()),
    "xdist": (lambda box: pytest_suite(box, "-n1"), ()),
    "maven": (lambda box: jvm_suite(box, maven_project, "junit5"), needs_maven),
    "unittest": (unittest_suite, ()),
    "maven-junit4": (lambda box: jvm_suite(box, maven_project, "junit4"), needs_maven),
    "maven-testng": (lambda box: jvm_suite(box, maven_project, "testng"), needs_maven),
    "gradle": (lambda box: jvm_suite(box, gradle_project, "junit5"), needs_gradle),
    "gradle-junit4": (lambda box: jvm_suite(box, gradle_project, "junit4"), needs_gradle),
    "gradle-testng": (lambda box: jvm_suite(box, gradle_project, "testng"), needs_gradle),
    "cargo": (cargo_suite, needs_cargo),
    "go": (go_suite, needs_go),
    "node": (lambda box: npm_suite(box, "node --test"), needs_node),
    "nextest": (lambda box: cargo_suite(box, "nextest", "run", "-j1", "--no-fail-fast"), needs_nextest),
    "jest": (lambda box: npm_suite(box, "jest --testTimeout=55000"), needs_node),
    "vitest": (lambda box: npm_suite(box, "vitest run --globals --testTimeout=55000"), needs_node),
}
BY_FILE = ("jest", "vitest")
SELECTING = tuple(name for name in SUITES if name not in ("nextest", *BY_FILE))


def for_each(*names):
    cases = [pytest.param(SUITES[name][0], marks=SUITES[name][1], id=name) for name in names or SUITES]
    return pytest.mark.parametrize("suite", cases)
