# What holds on CRuby and on JRuby alike. It keeps to Ruby 2.6.
require_relative "../checks"
require_relative "subjects"

JRUBY = RUBY_ENGINE == "jruby"

def collect
  JRUBY ? Java::JavaLang::System.gc : GC.start
end

def now
  Process.clock_gettime(Process::CLOCK_MONOTONIC)
end

check "collections have times and sizes" do
  collect
  kept = Array.new(200_000) { Object.new }
  began = now
  result = profile(GC) do
    collect
    kept.clear
    2.times { collect }
  end
  majors = result.collections.select(&:major)
  same 3, majors.size
  same 0, result.missed
  result.collections.each do |one|
    matches began..one.stop, one.start
    matches one.start..now, one.stop
    matches 0..(one.stop - one.start + 1e-9), one.duration
  end
  matches(3_000_000..20_000_000, majors[1].bytes_before - majors[1].bytes_after)
  matches JRUBY ? NilClass : 200_000..201_000, majors[1].objects_freed
  same JRUBY ? %i[objects_freed objects_left] : [], result.unsupported
  same majors[1].to_h, result.to_h[:collections].select { |one| one[:major] }[1]
end

check "bytes are charged to the method that allocates them" do
  result = profile(MemoryProfiler) do
    Shop.stock
    Thread.new { Shop.new.recover }.join
  end
  matches 25_000_000..40_000_000, result.allocated_bytes
  matches [result.rss_before, result.rss_after].max..(1 << 34), result.rss_peak
  matches 1_000_000..(1 << 34), result.rss_before
  if JRUBY && ARGV != ["debug"]
    same nil, result.by_method
    same true, result.unsupported.include?(:by_method)
  else
    same ["Shop.stock", "Shop#recover"], result.by_method.keys.first(2)
    matches 20_000_000..20_500_000, result.by_method["Shop.stock"]
    matches 5_000_000..5_500_000, result.to_h[:by_method]["Shop#recover"]
  end
end

check "objects are counted by method and class, or estimated" do
  shop = Shop.new.tap(&:price)
  result = profile(AllocationProfiler) { shop.price }
  if JRUBY
    same [true, [:missed]], [result.estimated, result.unsupported]
    matches(/estimates .* only if JRuby is run with -Xreify.classes=true/, result.note)
  else
    same false, result.estimated
    same({ "Shop#price" => { "String" => 2500, "Foo::Bar" => 1 } }, result.to_h[:by_method])
    same 2501, result.allocated_objects
  end
end

check "just what is nil is unsupported" do
  PROFILERS.each do |profiler|
    fields = profile(profiler) { collect }.to_h
    fields = fields.merge(fields.fetch(:collections, [{}]).first)
    same fields[:unsupported].sort, fields.select { |_, value| value.nil? }.keys.sort
  end
end

check "calls out of order give a result or an error" do
  PROFILERS.each do |profiler|
    raises(Heapreel::Error) { profiler.disable_profiling }
    same [true, false], [profiler.enable_profiling, profiler.enable_profiling]
    matches Hash, profiler.disable_profiling.to_h
    raises(Heapreel::Error, "call #{profiler}.enable_profiling first") { profiler.disable_profiling }
  end
end

check "the three work together, in any order" do
  PROFILERS.permutation.first(JRUBY ? 2 : 6).each do |order|
    PROFILERS.each(&:enable_profiling)
    Shop.stock
    collect
    results = order.to_h { |profiler| [profiler, profiler.disable_profiling] }
    same true, results[GC].collections.any?(&:major)
    matches 20_000_000..60_000_000, results[MemoryProfiler].allocated_bytes
    same({ "String" => 40 }, results[AllocationProfiler].by_method["Shop.stock"]) unless JRUBY
  end
end

puts "all checked"
