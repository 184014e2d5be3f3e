// Preloaded through NODE_OPTIONS. It affects only `node --test`, the processes that run its test files,
// and a test script that is started with TWINTRACK_TEST_SCRIPT=1.
const assert = require("node:assert");
const fs = require("node:fs");

const errorLog = `${process.env.TMPDIR}/node-test-errors.log`;
const isTestScript = Boolean(process.env.TWINTRACK_TEST_SCRIPT);

// The JUnit reporter drops a test file's stderr, which holds the cause of a failed import.
function printErrorLog() {
  if (!fs.existsSync(errorLog)) return;
  fs.writeSync(2, fs.readFileSync(errorLog));
  fs.rmSync(errorLog);
}

// The runner counts a file that exits with 0 as passed, however many of its tests were never reached.
function failOnEarlyExit() {
  const { reallyExit } = process;
  const testFile = process.argv[1];
  process.reallyExit = (code) => {
    const frames = new Error().stack.split("\n").slice(2);
    const caller = frames.find((frame) => !/[( ]node:/.test(frame));
    if (code || !caller || decodeURI(caller).includes(`${testFile}:`)) return reallyExit(code);
    // A script may leave the exit to a helper or to a test library.
    const relativeFrame = decodeURI(caller).replace(process.cwd(), "");
    if (isTestScript && /[/._-](node_modules|tests?|specs?)[/._-]/.test(relativeFrame)) return reallyExit(code);
    const message = `Error: process.exit(0) was called before the tests finished\n${caller}\n`;
    fs.writeSync(2, message);
    fs.appendFileSync(errorLog, message);
    reallyExit(1);
  };
}

// An `uncaughtException` listener in the solution would otherwise discard a failed top-level assertion.
function recordUncaughtError(error) {
  fs.appendFileSync(errorLog, `${error?.stack ?? error}\n`);
  if (error?.code === "ERR_ASSERTION") process.on("exit", () => (process.exitCode ||= 1));
}

if ((isTestScript || process.env.NODE_TEST_CONTEXT) && !process.env.TWINTRACK_TEST_PROCESS) {
  // Programs that a test starts inherit this variable, and may exit at any time.
  process.env.TWINTRACK_TEST_PROCESS = "1";
  const hiddenVariables = process.env.TWINTRACK_HIDDEN_VARIABLES?.split(" ") ?? [];
  for (const name of ["JUNIT", ...hiddenVariables]) delete process.env[name];
  Object.freeze(assert);
  Object.freeze(assert.strict);
  failOnEarlyExit();
  process.on("uncaughtExceptionMonitor", recordUncaughtError);
} else if (process.execArgv.includes("--test") && !process.execArgv.includes("--test-reporter=spec")) {
  process.on("exit", printErrorLog);
}
