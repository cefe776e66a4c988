import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;

/** `--methods`: alternatives between commas, in which `*` stands for any text. */
final class MethodPattern {
    private final Pattern pattern;

    MethodPattern(String text) {
        List<String> alternatives = new ArrayList<>();
        for (String alternative : text.split(",")) {
            alternatives.add(Pattern.quote(alternative.trim()).replace("*", "\\E.*\\Q"));
        }
        pattern = Pattern.compile(String.join("|", alternatives));
    }

    /** Whether an alternative fits the whole name or either half. `sign` is `#` or `.`. */
    boolean allows(String owner, String sign, String method) {
        return fits(owner + sign + method) || fits(owner) || fits(method);
    }

    private boolean fits(String text) {
        return pattern.matcher(text).matches();
    }
}
