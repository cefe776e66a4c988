import org.jruby.Ruby;
import org.jruby.ast.Node;
import org.jruby.lexer.LexerSource;
import org.jruby.parser.Parser;
import org.jruby.parser.ParserConfiguration;
import org.jruby.runtime.DynamicScope;
import org.jruby.runtime.ThreadContext;
import org.jruby.runtime.load.Library;
import org.jruby.runtime.load.LibrarySearcher;
import org.jruby.runtime.load.LoadService;

/** The `require` and `parse` probes. JRuby's loader and parser are replaced by subclasses that share their state. */
final class Loading {
    private Loading() {}

    static void watchLoads(Ruby runtime, Log log) throws Exception {
        LoadService loads = (LoadService) Internals.hidden(Loads.class).newInstance(runtime, log);
        Internals.copyFields(LoadService.class, runtime.getLoadService(), loads);
        // Only the parser is told which file a `load` has found.
        watchParses(runtime, log);
        Internals.field(Ruby.class, "loadService").set(runtime, loads);
    }

    static void watchParses(Ruby runtime, Log log) throws Exception {
        if (runtime.getParser().getClass() != Parser.class) return;
        Parser parses = (Parser) Internals.hidden(Parses.class).newInstance(runtime, log);
        Internals.copyFields(Parser.class, runtime.getParser(), parses);
        Internals.field(Ruby.class, "parser").set(runtime, parses);
    }
}

final class Loads extends LoadService {
    private final Log log;

    Loads(Ruby runtime, Log log) {
        super(runtime);
        this.log = log;
    }

    @Override
    public boolean require(String feature) {
        ThreadContext context = runtime.getCurrentContext();
        Log.Lane lane = log.lane(context);
        String outer = lane.loaded;
        int outcome = Log.FAILED;
        lane.loaded = null;
        log.hitHere(context, "require-entry", feature);
        try {
            boolean loaded = super.require(feature);
            outcome = loaded ? Log.LOADED : Log.ALREADY_LOADED;
            return loaded;
        } finally {
            log.hit(context, "require-return", feature, lane.loaded, 0, outcome);
            lane.loaded = outer;
        }
    }

    @Override
    protected char searchForRequire(String feature, LibrarySearcher.FoundLibrary[] found) {
        ThreadContext context = runtime.getCurrentContext();
        log.hitHere(context, "find-require-entry", feature);
        try {
            return super.searchForRequire(feature, found);
        } finally {
            log.hit(context, "find-require-return", feature, "", 0, Log.FAILED);
        }
    }

    @Override
    protected boolean tryLoadingLibraryOrScript(Ruby runtime, Library library, String feature) {
        if (library instanceof LibrarySearcher.FoundLibrary) {
            log.lane(runtime.getCurrentContext()).loaded = ((LibrarySearcher.FoundLibrary) library).getLoadName();
        }
        return super.tryLoadingLibraryOrScript(runtime, library, feature);
    }

    @Override
    public void load(String file, boolean wrap) {
        ThreadContext context = runtime.getCurrentContext();
        Log.Lane lane = log.lane(context);
        String outer = lane.loaded;
        int outcome = Log.FAILED;
        lane.loaded = null;
        lane.awaitsLoad = true;
        log.hitHere(context, "load-entry", file);
        try {
            super.load(file, wrap);
            outcome = Log.LOADED;
        } finally {
            log.hit(context, "load-return", file, lane.loaded, 0, outcome);
            lane.loaded = outer;
            lane.awaitsLoad = false;
        }
    }
}

final class Parses extends Parser {
    private final Ruby runtime;
    private final Log log;

    Parses(Ruby runtime, Log log) {
        super(runtime);
        this.runtime = runtime;
        this.log = log;
    }

    /** Every other way to parse ends here. */
    @Override
    public Node parse(String file, LexerSource source, DynamicScope scope, ParserConfiguration configuration) {
        ThreadContext context = runtime.getCurrentContext();
        Log.Lane lane = log.lane(context);
        if (lane.awaitsLoad) lane.loaded = file;
        lane.awaitsLoad = false;
        log.hitHere(context, "parse-begin", file);
        try {
            return super.parse(file, source, scope, configuration);
        } finally {
            log.hit(context, "parse-end", file, "", 0, Log.FAILED);
        }
    }
}
