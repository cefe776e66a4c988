def build(count) = Array.new(count) { |i| [i.to_s, { i => i }] }

p(Array.new(300) { build(500).size }.sum)
abort "YJIT is off" unless RubyVM::YJIT.enabled?
