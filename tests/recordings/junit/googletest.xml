<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="4" failures="1" disabled="1" errors="0" time="0." timestamp="2026-12-27T06:15:42.736" name="AllTests">
  <testsuite name="Billing" tests="4" failures="1" disabled="1" skipped="1" errors="0" time="0." timestamp="2026-12-27T06:15:42.736">
    <testcase name="Passes" file="t.cc" line="2" status="run" result="completed" time="0." timestamp="2026-12-27T06:15:42.736" classname="Billing" />
    <testcase name="Fails" file="t.cc" line="3" status="run" result="completed" time="0." timestamp="2026-12-27T06:15:42.736" classname="Billing">
      <failure message="t.cc:3&#x0A;Failed&#x0A;[31mexpected ]]&gt; &lt;testcase name=&quot;x&quot;/&gt;&#x0A;" type=""><![CDATA[t.cc:3
Failed
[31mexpected ]]>]]&gt;<![CDATA[ <testcase name="x"/>
]]></failure>
    </testcase>
    <testcase name="Skipped" file="t.cc" line="4" status="run" result="skipped" time="0." timestamp="2026-12-27T06:15:42.736" classname="Billing">
      <skipped message="t.cc:4&#x0A;&#x0A;"><![CDATA[t.cc:4

]]></skipped>
    </testcase>
    <testcase name="DISABLED_Off" file="t.cc" line="5" status="notrun" result="suppressed" time="0." timestamp="1970-01-01T00:00:00.000" classname="Billing" />
  </testsuite>
</testsuites>
