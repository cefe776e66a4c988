# frozen_string_literal: true

module Heapreel
  # What `heapreel report --json` says of a block. `Heapreel.report` makes one.
  class Report
    LEAK_KINDS = %w[leak native_leak].freeze
    # In a name from the program, these would act on the terminal.
    UNPRINTABLE = /[[:cntrl:]\u2028-\u202e\u2066-\u2069]/
    private_constant :LEAK_KINDS, :UNPRINTABLE

    # `kept` tells whether the recording still exists, so that the verdict's commands lead somewhere.
    def initialize(fields, kept:)
      @fields = fields
      @kept = kept
    end

    # The causes that are leaks, or may be. An empty list would pass a test, so it is given only if leaks were judged.
    def leaks
      raise Error, to_s if leaks_unjudged && found.empty?

      found
    end

    # Whether leaks were judged, and there is none.
    def leak_free? = !leaks_unjudged && found.empty?

    def causes = @fields[:causes]
    def leaks_unjudged = @fields[:leaks_unjudged]
    def memory = @fields[:memory]
    def allocated = @fields[:allocated]
    def verdict = @fields[:verdict]

    # Any key of the JSON.
    def [](key) = @fields[key.to_sym]
    def to_h = @fields

    # The verdict, so that a failing assertion explains itself.
    def to_s
      lines = verdict.flat_map { |sentence| [sentence[:text], (sentence[:command] if @kept)] }
      lines << "To keep the recording, name a folder: Heapreel.report(\"out\") { ... }" unless @kept || leak_free?
      lines.compact.map { |line| line.gsub(UNPRINTABLE) { |character| character.dump[1..-2] } }.join("\n")
    end
    alias inspect to_s

    private

    def found = causes.select { |cause| LEAK_KINDS.include?(cause[:kind]) }
  end
end
