base = Class.new { def answer = 42 }
p(50_000.times.sum { Class.new(base).new.answer })
