# frozen_string_literal: true

# A process may load this file from two folders. It keeps to Ruby 2.6, the language of JRuby 9.3.
return if defined?(Heapreel::Entries)

module Heapreel
  # Serves the files in entries/, which are all that `heapreel record` leaves on the load path. Each stands
  # in for the library's file of the same name, unless the program has one. It is private to heapreel.
  module Entries
    class << self
      # Does what the `require` or `load` that found the entry file would have done without it.
      # `main` is that file's `self`.
      def serve(entry, main)
        library, _, feature = entry.delete_suffix(".rb").rpartition("/heapreel/entries/")
        # With `ruby -rheapreel` this comes before RUBYOPT, and the command's recorder must be the first.
        require "#{library}/heapreel/boot" if folders.any? { |folder| folder.end_with?("/heapreel/boot") }

        if caller_locations(2, 1).first&.base_label == "load"
          own = find("#{feature}.rb", folders << Dir.pwd)
          own ? load(own, wrapper(main)) : require("#{library}/#{feature}")
        else
          require(on_load_path(feature) || in_gem(feature) || "#{library}/#{feature}")
        end
      end

      private

      # The module of `load(file, true)`, or false.
      def wrapper(main)
        (main.singleton_class.included_modules - TOPLEVEL_BINDING.receiver.singleton_class.included_modules)[0] || false
      end

      def folders
        $LOAD_PATH.map { |folder| File.path(folder) }.reject { |folder| folder.end_with?("/heapreel/entries") }
      end

      def find(name, folders)
        folders.map { |folder| File.expand_path(name, folder) }.find { |path| File.file?(path) && File.readable?(path) }
      end

      # As Ruby does, it takes a Ruby file in any folder before an extension in the first.
      def on_load_path(feature)
        %w[rb so bundle jar].each do |extension|
          path = find("#{feature}.#{extension}", folders)
          return path if path
        end
        nil
      end

      # RubyGems looks among the installed gems only after a LoadError, which the entry file has prevented.
      def in_gem(feature)
        on_load_path(feature) if defined?(::Gem.try_activate) && ::Gem.try_activate(feature)
      end
    end
  end
end
