<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite name="ort-cpu:opt=all against reference" tests="3" failures="1" errors="1" skipped="0" time="2.257" timestamp="2026-12-26T11:24:23+00:00">
    <properties>
      <property name="baseline" value="onnx.reference 1.24.0 on the CPU" />
      <property name="candidate" value="ONNX Runtime 1.32.0 on the CPU, opt=all" />
    </properties>
    <testcase classname="ort-cpu:opt=all against reference" name="faulty.onnx" time="1.827">
      <failure type="diverges" message="The backends diverge first at Resize &quot;upsample&quot;: 2 findings, 5 nodes checked.">The backends diverge first at Resize "upsample": 2 findings, 5 nodes checked.
values at upsample: The candidate is wrong: it breaks a tie the other way.
error at relu, clip: The candidate raises an error on these nodes with inputs 4, although the model is valid and runs on the baseline; it needs Relu "relu" and Clip "clip" together; turning off FuseReluClip cures it; the runtime says: Fail: [ONNXRuntimeError] : 1 : FAIL : Exception during initialization: /onnxruntime_src/onnxruntime/ ... seReluClip::Apply(onnxruntime::Graph&amp;, onnxruntime::Node&amp;, onnxruntime::RewriteRule::RewriteRuleEffect&amp;, const onnxruntime::logging::Logger&amp;) const Unexpected data type for Clip 'min' input of 11.
Run: sweep/runs/faulty-b8da00af9847</failure>
    </testcase>
    <testcase classname="ort-cpu:opt=all against reference" name="healthy.onnx" time="0.430">
      <system-out>The backends agree: 1 node checked.
Run: sweep/runs/healthy-45056c993bd1</system-out>
    </testcase>
    <testcase classname="ort-cpu:opt=all against reference" name="misfed.onnx" time="0.000">
      <error type="unreadable" message="The input 'x' must have the shape 2, but was given 3.">The input 'x' must have the shape 2, but was given 3.</error>
    </testcase>
  </testsuite>
</testsuites>