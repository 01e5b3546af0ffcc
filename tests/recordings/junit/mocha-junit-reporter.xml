<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="Mocha Tests" time="0.005" tests="5" failures="1" skipped="2">
  <testsuite name="Root Suite" timestamp="2026-12-27T06:15:55" tests="0" time="0.000" failures="0">
  </testsuite>
  <testsuite name="billing" timestamp="2026-12-27T06:15:55" tests="5" file="/project/mocha.js" time="0.005" failures="1" skipped="2">
    <testcase name="billing passes" time="0.001" classname="passes">
    </testcase>
    <testcase name="billing has &lt;odd&gt; &amp; &quot;quoted&quot; text" time="0.000" classname="has &lt;odd&gt; &amp; &quot;quoted&quot; text">
    </testcase>
    <testcase name="billing fails" time="0.000" classname="fails">
      <failure message="[31mexpected &quot;2&quot;[0m &lt;testcase name=&quot;x&quot;/&gt;" type="Error"><![CDATA[[31mexpected "2"[0m <testcase name="x"/>]]></failure>
    </testcase>
    <testcase name="billing skipped" time="0.000" classname="skipped">
      <skipped/>
    </testcase>
    <testcase name="billing todo" time="0.000" classname="todo">
      <skipped/>
    </testcase>
  </testsuite>
</testsuites>