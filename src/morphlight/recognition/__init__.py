"""Who is who: scores between faces, and the measures of identification, verification and watch lists."""
