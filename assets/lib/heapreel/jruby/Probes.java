import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import org.jruby.Ruby;
import org.jruby.RubyInstanceConfig;
import org.jruby.runtime.builtin.IRubyObject;

/** Decides which of the probes that were asked for this JRuby can give, and installs those. */
public final class Probes {
    private interface Installer {
        void install() throws Exception;
    }

    /** The settings that are about CRuby's heap, and their flags. */
    private static final String[][] HEAP_SETTINGS = {
        {"SITES", "--sites"}, {"HOLDERS", "--holders"}, {"MALLOC", "--malloc"}, {"FINAL_GC", "--final-gc"},
        {"VERBOSE", "--verbose"}, {"MAX_TOTAL_SIZE", "--max-total-size"},
    };

    private final Set<String> asked = new LinkedHashSet<>();
    private Log log;

    /** Gives null, or why this process cannot be recorded. */
    public String start(IRubyObject main, Map<String, String> settings) {
        try {
            Ruby runtime = main.getRuntime();
            log = new Log(runtime, settings);
            for (String key : Arrays.asList("HEAPREEL_PROBES", "HEAPREEL_JAVA_PROBES")) {
                asked.addAll(Arrays.asList(settings.getOrDefault(key, "").split(",")));
            }
            for (String[] setting : HEAP_SETTINGS) {
                if (settings.containsKey("HEAPREEL_" + setting[0])) {
                    log.line("note", setting[1] + " does nothing on JRuby");
                }
            }
            Collector collector = new Collector(log);
            install(runtime, settings.get("HEAPREEL_METHODS"));
            log.keepWriting(collector);
            return null;
        } catch (Exception | LinkageError failure) {
            return "the probes cannot start on this jruby: " + failure;
        }
    }

    private void install(Ruby runtime, String methods) {
        refuse("gc-.*", "the JVM reports whole collections, which the reel has, and not their marking or sweeping");
        refuse("cmethod-.*", "JRuby's events do not tell a core class's own methods from those of its instances");
        refuse(".*-create", "the JVM reports only samples of allocations, which AllocationProfiler takes");
        if (!RubyInstanceConfig.FULL_TRACE_ENABLED) {
            refuse("method-.*", "JRuby reports calls only when it is run with --debug");
        }
        if (methods == null) {
            refuse("java-method-.*", "no Java class is named; add one such as --methods java.util.ArrayList");
        }
        MethodPattern pattern = new MethodPattern(methods == null ? "*" : methods);
        offer("(require|find-require|load)-.*", () -> Loading.watchLoads(runtime, log));
        offer("parse-.*", () -> Loading.watchParses(runtime, log));
        offer("raise", () -> new Raises(log).install(runtime));
        offer("method-.*", () -> new RubyCalls(log, pattern).install(runtime));
        offer("java-method-.*", () -> new JavaCalls(log, pattern).install(runtime));
    }

    private void offer(String names, Installer installer) {
        List<String> probes = take(names);
        if (probes.isEmpty()) return;
        try {
            installer.install();
            log.turnOn(probes);
        } catch (Exception | LinkageError failure) {
            log.line("unsupported", String.join(",", probes), "this JRuby is built otherwise (" + failure + ")");
        }
    }

    private void refuse(String names, String reason) {
        List<String> probes = take(names);
        if (!probes.isEmpty()) log.line("unsupported", String.join(",", probes), reason);
    }

    /** Removes the probes whose names fit from those that are still to be decided. */
    private List<String> take(String names) {
        List<String> probes = new ArrayList<>(asked);
        probes.removeIf(probe -> !Pattern.matches(names, probe));
        asked.removeAll(probes);
        return probes;
    }
}
