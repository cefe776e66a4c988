def build(count) = Array.new(count) { |i| [i.to_s, { i => i }] }

p(Array.new(300) { build(500).size }.sum)
p defined?(RubyVM::YJIT) && RubyVM::YJIT.respond_to?(:enabled?) && RubyVM::YJIT.enabled?
