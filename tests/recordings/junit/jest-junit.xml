<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="4" failures="1" errors="0" time="0.627">
  <testsuite name="billing" errors="0" failures="1" skipped="1" timestamp="2026-12-27T06:17:30" time="0.398" tests="4">
    <testcase classname="billing passes" name="billing passes" time="0.014">
    </testcase>
    <testcase classname="billing has &lt;odd&gt; &amp; &quot;quoted&quot; text" name="billing has &lt;odd&gt; &amp; &quot;quoted&quot; text" time="0.001">
    </testcase>
    <testcase classname="billing fails" name="billing fails" time="0.001">
      <failure>expected &quot;2&quot; &lt;testcase name=&quot;x&quot;/&gt;</failure>
    </testcase>
    <testcase classname="billing skipped" name="billing skipped" time="0">
      <skipped/>
    </testcase>
    <testcase classname="billing todo" name="billing todo" time="0">
    </testcase>
    <system-out><![CDATA[[
  {
    "message": "\u001b[32mready\u001b[0m & a < b <failure/>",
    "origin": "    at Object.log (/project/jest.test.js:2:32)\n    at Promise.finally.completed (/project/node_modules/jest-circus/build/jestAdapterInit.js:1834:28)\n    at new Promise (<anonymous>)\n    at callAsyncCircusFn (/project/node_modules/jest-circus/build/jestAdapterInit.js:1774:10)\n    at _callCircusTest (/project/node_modules/jest-circus/build/jestAdapterInit.js:1167:40)\n    at _runTestInContext (/project/node_modules/jest-circus/build/jestAdapterInit.js:1103:3)\n    at runTestWithContext (/project/node_modules/jest-circus/build/jestAdapterInit.js:996:5)\n    at _runTestsForDescribeBlockOnce (/project/node_modules/jest-circus/build/jestAdapterInit.js:1008:11)\n    at _runTestsForDescribeBlock (/project/node_modules/jest-circus/build/jestAdapterInit.js:824:5)\n    at _runTestsForDescribeBlockOnce (/project/node_modules/jest-circus/build/jestAdapterInit.js:1003:11)\n    at _runTestsForDescribeBlock (/project/node_modules/jest-circus/build/jestAdapterInit.js:824:5)\n    at run (/project/node_modules/jest-circus/build/jestAdapterInit.js:789:3)\n    at runAndTransformResultsToJestFormat (/project/node_modules/jest-circus/build/jestAdapterInit.js:2300:21)\n    at jestAdapter (/project/node_modules/jest-circus/build/runner.js:111:19)\n    at runTestInternal (/project/node_modules/jest-runner/build/index.js:247:16)\n    at runTest (/project/node_modules/jest-runner/build/index.js:315:7)",
    "type": "log"
  }
]]]></system-out>
  </testsuite>
</testsuites>