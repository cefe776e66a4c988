# frozen_string_literal: true

module Heapreel
  # Reads the native recorder's counts by class. It is private to heapreel.
  module Census
    # Class names and their counts, the largest first.
    def self.parse(table)
      counts = Hash.new(0)
      table.split("\0") do |entry|
        count, _, name = entry.partition(" ")
        counts[name] += count.to_i
      end
      counts.sort_by { |name, count| [-count, name] }
    end
  end
end

# Ruby's own module, with one more way to count.
module ObjectSpace
  # As `count_objects`, but by class: `{TOTAL: n, FREE: n, String: n, ...}`.
  def self.count_classes
    Heapreel::Recorder.check!
    total, free, table = Heapreel::Native.count_classes
    raise Heapreel::Error, "the recorder has stopped" unless table

    Heapreel::Census.parse(table).each_with_object({ TOTAL: total, FREE: free }) do |(name, count), counts|
      counts[counts.key?(name.to_sym) ? :"::#{name}" : name.to_sym] = count
    end
  end
end
