"""Finding the cluster and the credentials, as kubectl does."""
