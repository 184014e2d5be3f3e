// A Jest reporter that writes $JUNIT, so that a project needs no extra package.
const { writeFileSync } = require("node:fs");
const { relative } = require("node:path");
const { stripVTControlCharacters } = require("node:util");

// Reporters load before any test does, so the solution never sees this variable.
const reportPath = process.env.JUNIT;
delete process.env.JUNIT;

const escapeXml = (text) =>
  stripVTControlCharacters(text)
    .replace(/[^\P{Cc}\n]/gu, " ")
    .replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
const formatCase = (path, name, body) =>
  `<testcase classname="${escapeXml(path)}" name="${escapeXml(name)}">${body}</testcase>`;
const LIBRARY_FRAME = /^ +at .*(node_modules|node:|<anonymous>\)).*\n?/gm;
const formatFailure = (text) => `<failure>${escapeXml(text.replace(LIBRARY_FRAME, ""))}</failure>`;

function formatOutcome(test) {
  if (test.status === "failed") return formatFailure(test.failureMessages.join("\n"));
  return test.status === "passed" ? "" : "<skipped/>";
}

module.exports = class {
  onRunComplete(_contexts, run) {
    const cases = run.testResults.flatMap((file) => {
      const path = relative(process.cwd(), file.testFilePath);
      return file.testExecError
        ? [formatCase(path, path, formatFailure(file.failureMessage ?? file.testExecError.message))]
        : file.testResults.map((test) => formatCase(path, test.fullName, formatOutcome(test)));
    });
    writeFileSync(reportPath, `<testsuite>${cases.join("\n")}</testsuite>`);
  }
};
