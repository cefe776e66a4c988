# frozen_string_literal: true

module Heapreel
  # Switches on the probes of `record --probes`.
  module Probes
    def self.inject(camera, env)
      Native.ignore_folder("#{File.dirname(__dir__)}/".b)
      Native.add_probes(camera, env["HEAPREEL_PROBES"], env["HEAPREEL_METHODS"], env["HEAPREEL_MAX_SIZE"].to_i)
    end
  end
end
