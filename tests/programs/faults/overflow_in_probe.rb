# The machine stack overflows in C code that calls methods, on a fiber, a thread and the main thread. The program's
# own TracePoints must fire afterwards.
require_relative "../overflow"

nested = []
200_000.times { nested = [nested] }

def traced = nil

def trace_after(&)
  overflow(&)
  GC.start
  calls = 0
  TracePoint.new(:call) { calls += 1 }.enable { traced }
  print calls
end

3.times do
  Fiber.new { trace_after { nested.inspect } }.resume
  trace_after { nested.hash }
end
Thread.new { trace_after { Marshal.dump(nested) } }.join
