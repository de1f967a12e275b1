package models

import (
	"context"
	"errors"

	"npulab/npu/models/internal/hub"
)

// Download fetches what [Load] needs of hf:OWNER/NAME[@REVISION][/FILE] into
// Hugging Face's cache, and returns the path of the file or the folder there.
func Download(name string, opts ...Option) (string, error) {
	if _, ok := cutScheme(name, "hf:"); !ok {
		return "", inFile(name, errors.New("only names like hf:OWNER/NAME are downloaded"))
	}
	path, err := localPath(newSettings(opts).ctx, name)
	return path, inFile(name, err)
}

// localPath downloads an hf: model. Any other path stays as it is.
func localPath(ctx context.Context, path string) (string, error) {
	name, ok := cutScheme(path, "hf:")
	if !ok {
		return path, nil
	}
	return hub.Download(ctx, name, func(config string) error {
		_, err := loadLanguageModel(config, settings{ctx: ctx})
		return err
	})
}
