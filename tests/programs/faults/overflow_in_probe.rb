# The machine stack overflows in C code that calls methods, on a fiber, a thread and the main thread. The program's
# own TracePoints must fire afterwards.
nested = []
200_000.times { nested = [nested] }

def traced = nil

def overflow
  yield
rescue SystemStackError
  nil
ensure
  GC.start
  calls = 0
  TracePoint.new(:call) { calls += 1 }.enable { traced }
  print calls
end

3.times do
  Fiber.new { overflow { nested.inspect } }.resume
  overflow { nested.hash }
end
Thread.new { overflow { Marshal.dump(nested) } }.join
