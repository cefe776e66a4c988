finalized = []
COUNT = proc { |id| finalized << id.to_s }
30_000.times { |i| ObjectSpace.define_finalizer("f#{i}", COUNT) && File.open(__FILE__).close }
3.times { GC.start }
p finalized.size > 29_000
ObjectSpace.define_finalizer(LAST = Object.new, proc { puts "at exit #{Array.new(50_000) { [] }.size}" })
