require "objspace"

ObjectSpace.each_object(TracePoint, &:disable)
p ObjectSpace.each_object(TracePoint).count
p(ObjectSpace.each_object(Class).count { |klass| Array.new(200) { klass.to_s }.empty? })
ObjectSpace.each_object { |object| Kernel.instance_method(:class).bind_call(object) }
3.times do
  Array.new(30_000) { |i| "d#{i}" }
  File.open(File::NULL, "w") { |null| ObjectSpace.dump_all(output: null) }
end
p ObjectSpace.reachable_objects_from_root.empty?
