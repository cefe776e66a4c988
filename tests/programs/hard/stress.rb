GC.stress = true
classes = Array.new(2) { Class.new { def to_s = "made" } }
extended = Module.new.extend(Comparable)
GC.stress = false
p classes.map { |made| made.new.to_s }, extended.is_a?(Comparable)
