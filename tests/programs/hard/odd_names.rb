names = ["Caf\u00e9", "K\u00f6ln".encode("ISO-8859-1"), "A\u65e5\u672c".encode("Shift_JIS"), "L#{"o" * 9000}ng"]
classes = names.map { |name| Object.const_set(name, Class.new) }
classes << Class.new.tap { |made| made.set_temporary_name("a\e[31m\0\n") if made.respond_to?(:set_temporary_name) }
kept = Array.new(50_000) { |i| classes[i % classes.size].new }
GC.start
p kept.size
