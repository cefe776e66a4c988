# frozen_string_literal: true

module GC
  module Tracer
    # A recording that ends as gc_tracer's files. Its reel is kept in a hidden folder until they are painted.
    class Film < Heapreel::Recording
      # A cycle's three events; not a reel's `begin` and `finish`.
      FRAME = /\A\d{8,}\.[012]\.ppm\z/

      def initialize(dirname, picker)
        @target = File.absolute_path(dirname)
        @picker = picker.to_s
        unsupported unless @picker.match?(/\A\w+\z/)
        super(File.join(@target, ".reel-#{Process.pid}"),
              picker: @picker, layout: :rows, format: :ppm, force: true, max_size: 0,
              sites: @picker == "site", malloc: @picker == "memory")
      end

      def open(slot)
        super
      rescue ArgumentError => e
        e.message.include?("there is no picker") ? unsupported : raise
      end

      def stop(...) = super && nil

      private

      def paint(reel)
        super(reel, "--max-frames=0", "--no-garbage")
        publish(File.join(@folder, "frames", @picker))
        remove(@folder)
      end

      def unsupported = raise(ArgumentError, "unsupported picker type: #{@picker}", cause: nil)

      # The frames of an earlier run go, or the two would play as one film.
      def publish(painted)
        ppm = File.join(@target, "ppm")
        Dir.mkdir(ppm) unless File.directory?(ppm)
        Dir.children(ppm).each { |name| File.delete(File.join(ppm, name)) if FRAME.match?(name.b) }
        Dir.children(painted).grep(FRAME) { |name| File.rename(File.join(painted, name), File.join(ppm, name)) }
        File.rename(File.join(painted, "legend.txt"), File.join(@target, "color_description.txt"))
      end

      # Not with FileUtils, which a signal handler could not load.
      def remove(path)
        return File.delete(path) unless File.lstat(path).directory?

        Dir.children(path).each { |name| remove(File.join(path, name)) }
        Dir.rmdir(path)
      rescue Errno::ENOTEMPTY, Errno::ENOENT
        nil # A forked child is still at work there.
      end
    end
  end
end
