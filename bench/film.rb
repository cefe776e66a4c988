# frozen_string_literal: true

require_relative "harness"

# Painting and GIFs: their speed, their size, and how both scale.
module FilmBench
  FFMPEG_FILTER = "split[a][b];[a]palettegen[p];[b][p]paletteuse"

  # Keeps ARGV[0] objects, then runs ARGV[1] minor cycles with a little churn in each.
  OLD_HEAP = <<~RUBY
    kept = Array.new(Integer(ARGV[0])) { |n| n.even? ? Object.new : [n] }
    Integer(ARGV[1]).times { 5000.times { Object.new }; GC.start(full_mark: false) }
  RUBY

  module_function

  def record(folder, *command)
    Bench.run(*Bench.record(folder:), *command)
  end

  def on_threads(count, *args) = [{ "RAYON_NUM_THREADS" => count.to_s }, Bench::HEAPREEL, *args]

  def painting(name, ruby, workload)
    record("out", ruby, workload)
    paint = %w[frames out --picker age,type --max-frames 0]
    costs = Bench.interleave({ plain: [ruby, workload], two: on_threads(2, *paint), one: on_threads(1, *paint) })
    beside = format("1 thread %<one>.3f; %<frames>d frames", one: Bench.ratio(costs, :one, :plain),
                                                             frames: Dir["out/frames/*/0*.png"].size)
    Bench.report("#{name}: painting / plain run", Bench.ratio(costs, :two, :plain), ..1.0, beside)
  end

  def stitching(name, folder)
    ffmpeg = ["ffmpeg", "-y", "-v", "error", "-pattern_type", "glob", "-i", "#{folder}/0*.png",
              "-filter_complex", FFMPEG_FILTER, "ffmpeg.gif"]
    costs = Bench.interleave({ own: [Bench::HEAPREEL, "gif", folder, "--bare", "-o", "own.gif"], ffmpeg: })
    Bench.report("#{name}: ffmpeg's time / gif's", Bench.ratio(costs, :ffmpeg, :own), 3..)
    own, ffmpeg = %w[own ffmpeg].map do |maker|
      Bench.run("gifsicle", "-O3", "#{maker}.gif", "-o", "optimized.gif")
      File.size("own.gif").fdiv(File.size("optimized.gif"))
    end
    beside = format("%<ffmpeg>.3f of ffmpeg's after gifsicle", ffmpeg:)
    Bench.report("#{name}: size / after gifsicle -O3", own, ..1.1, beside)
  end

  def frames(folder) = Dir["#{folder}/frames/age/0*.png"].size

  # Each command on a reel with ten times the slots or cycles, over the same on the smaller reel. Linear is 10, and
  # up to 12 for the slots: the larger heap takes more cycles to build, and so has more frames.
  def scaling(ruby, what, small, large, memory_target)
    { "small" => small, "large" => large }.each do |folder, size|
      record(folder, ruby, "-e", OLD_HEAP, *size.map(&:to_s))
    end
    { "frames" => [], "gif" => %w[-o a.gif], "compare" => %w[-o a.gif --picker age,fate] }.each do |command, flags|
      runs = %w[small large].to_h { |folder| [folder, [Bench::HEAPREEL, command, folder, "--max-frames", "0", *flags]] }
      costs = Bench.interleave(runs, runs: [Bench::RUNS, 3].min)
      large = costs["large"].first
      more = frames("large").fdiv(frames("small"))
      beside = format("%<more>.2f times the frames; %<cpu>.1f s", more:, cpu: large.cpu)
      Bench.report("#{command}, #{what}: CPU time", Bench.ratio(costs, "large", "small", :cpu), ..12, beside)
      Bench.report("#{command}, #{what}: memory", Bench.ratio(costs, "large", "small", :rss), memory_target,
                   "#{large.rss >> 20} MiB")
    end
  end
end

rubies = Bench.rubies("3.1", "3.4", "4.0")

rubies.each do |version, ruby|
  Bench.section("Painting and GIFs, Ruby #{version}") do
    Bench::WORKLOADS.each do |name, workload|
      FilmBench.painting(name, ruby, workload)
      %w[age type].each { |picker| FilmBench.stitching("#{name}, #{picker}", "out/frames/#{picker}") } if name == "rdoc"
    end
  end
end

Bench.section("Painting at ten times the size, Ruby 3.4") do
  FilmBench.scaling(rubies["3.4"], "10 / 1 million objects", [1_000_000, 20], [10_000_000, 20], nil)
  FilmBench.scaling(rubies["3.4"], "5,000 / 500 cycles", [100_000, 500], [100_000, 5000], ..1.5)
end
