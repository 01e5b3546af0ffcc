[32mready[0m & a < b <failure/>
<testsuite name="Mocha Tests" tests="5" failures="0" errors="1" skipped="2" timestamp="Sun, 27 Dec 2026 06:15:01 GMT" time="0.003">
<testcase classname="billing" name="passes" file="/project/mocha.js" time="0.001"/>
<testcase classname="billing" name="has &#x3C;odd&#x3E; &#x26; &#x22;quoted&#x22; text" file="/project/mocha.js" time="0"/>
<testcase classname="billing" name="fails" file="/project/mocha.js" time="0"><failure>expected &#x22;2&#x22; &#x3C;testcase name=&#x22;x&#x22;/&#x3E;
expected &#x22;2&#x22; &#x3C;testcase name=&#x22;x&#x22;/&#x3E;</failure></testcase>
<testcase classname="billing" name="skipped" file="/project/mocha.js" time="0"><skipped/></testcase>
<testcase classname="billing" name="todo" file="/project/mocha.js" time="0"><skipped/></testcase>
</testsuite>
