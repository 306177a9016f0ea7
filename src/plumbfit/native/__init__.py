"""Machine-level tools: compilation, threads, vector code and double-double arithmetic."""
